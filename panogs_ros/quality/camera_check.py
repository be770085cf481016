"""Judges one camera from how its images agree with each other, and names what is wrong."""

from collections import deque

import numpy as np

from panogs_ros.quality.colour_agreement import Guess, guesses
from panogs_ros.sensing.ledger import Check

_WINDOW = 8  # pairs of images; a fault that begins late in a run shows once it fills most of these
_DOUBTFUL_GAIN, _BAD_GAIN = 0.05, 0.08  # in correlation
_AGREES = 0.2
_CALIBRATE = "Look at the overlay in report.html, and correct it with `panogs calibrate --refine`."


class CameraCheck:
    def __init__(self, camera: str) -> None:
        self._camera, self._name = camera, f"Camera {camera}"
        self._recent: deque[np.ndarray] = deque(maxlen=_WINDOW)
        self._pairs, self._frozen, self._agreement = 0, 0, 0.0
        self._proven: Check | None = None
        self._harmless = np.array([guess.harmless for guess in guesses()])

    def add(self, correlations: np.ndarray) -> None:
        """Takes the `agreement` of two images between which the camera moved."""
        self._recent.append(correlations)
        self._pairs, self._agreement = self._pairs + 1, self._agreement + correlations[self._harmless].max()
        if len(self._recent) == _WINDOW and (check := self._explained()) and check.level == "bad":
            self._proven = check

    def add_frozen(self) -> None:
        """Counts two images that are the same, though the camera moved between them."""
        self._frozen += 1

    def result(self) -> Check:
        if self._frozen >= self._pairs:
            finding = f"The images of {self._camera} are frozen: they stay the same while the robot moves."
            return Check(self._name, "bad", finding, "Check the camera and its driver, and record again.", "images")
        if check := self._proven or self._explained():
            return check
        agreement = self._agreement / self._pairs
        if agreement >= _AGREES or self._pairs < 2:
            return Check(self._name, "good", f"Its colours agree from view to view (correlation {agreement:.2f}).")
        finding = f"The colours of {self._camera} do not agree from view to view (correlation {agreement:.2f})."
        advice = f"Its calibration is far off, or its images are of another time or recording. {_CALIBRATE}"
        return Check(self._name, "bad" if agreement < 0.7 * _AGREES else "doubtful", finding, advice, "calibration")

    def _explained(self) -> Check | None:
        """The fault whose undoing makes the recent images agree clearly better, if there is one."""
        scores = np.mean(self._recent, 0)
        given, best = scores[self._harmless].max(), int(scores.argmax())
        gain = (scores[best] - given) * min(len(self._recent) / 3, 1)  # One or two pairs may gain by chance.
        if gain < _DOUBTFUL_GAIN or scores[best] < _AGREES:
            return None
        cause, fault, advice = self._describe(guesses()[best])
        finding = f"{fault} Its colours agree from view to view to {given:.2f}, and to {scores[best]:.2f} without that."
        return Check(self._name, "bad" if gain > _BAD_GAIN else "doubtful", finding, advice, cause)

    def _describe(self, guess: Guess) -> tuple[str, str, str]:
        """The cause, the fault and the advice."""
        camera, size = self._camera, guess.size
        if guess.kind == "clock":
            fault = f"The clock of {camera} is about {abs(size):.2f} s {'ahead of' if size > 0 else 'behind'} the scans'."
            advice = (
                f"Add {size:+.2f} to its entry in input.clock_offsets, which is 0 unless you set it: "
                f"--set 'input.clock_offsets={{{camera}: {size:.2f}}}'. `panogs inspect --clocks` measures it finely."
            )
            return "clock", fault, advice
        if guess.kind == "lens":
            fault = f"The focal length of {camera} is wrong: it should be about {size:g} times as long."
            return "calibration", fault, "Check that its intrinsics are for images of this size and binning."
        how = f"turned by about {size:.0f} degrees" if guess.kind == "turn" else "shifted"
        return "calibration", f"The calibration of {camera} is wrong: the camera is {how}.", _CALIBRATE
