"""Checks the input against itself while it is mapped."""

import numpy as np

from panogs_ros.sensing.frame import Scan
from panogs_ros.sensing.ledger import Check, Ledger


class QualityMonitor:
    """Measures a few of the scans that it is given, and keeps the results up to date in the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scans, self._moving = 0, 0.0

    def add(self, scan: Scan, moving: np.ndarray | None = None) -> None:
        """Takes each scan in order. `moving` [N] says which of its points were found to move."""
        if moving is not None:
            self._scans, self._moving = self._scans + 1, self._moving + float(moving.mean())

    def flush(self) -> None:
        """Measures what still waits for later scans."""
        share = self._moving / max(self._scans, 1)
        self._ledger.record(Check("Motion", "good", f"{share:.0%} of the points move."))
