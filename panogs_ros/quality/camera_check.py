"""Judges one camera from how its images agree with each other, and names what is wrong."""

from collections import deque

import numpy as np

from panogs_ros.core.run_stats import Check
from panogs_ros.quality.colour_agreement import Guess, guesses

_WINDOW = 8  # pairs of images; a fault that begins late in a run shows once it fills most of these
_DOUBTFUL_GAIN, _BAD_GAIN = 0.04, 0.06  # in correlation from view to view, when a fault is undone
_EDGE_GAINS = 0.09, 0.12  # the same for the correlation of edges, which is less sharp
_AGREES = 0.2  # the least correlation at which two views count as agreeing
_ENOUGH = 2  # pairs of images; one alone may gain by chance
_CALIBRATE = "Look at the overlay in report.html, and correct it with `panogs calibrate --refine`."


class CameraCheck:
    """Collects the measurements of one camera, and says whether its calibration and clock are right."""

    def __init__(self, camera: str) -> None:
        self._camera, self._name = camera, f"Camera {camera}"
        self._recent: deque[np.ndarray] = deque(maxlen=_WINDOW)
        self._edges: deque[np.ndarray] = deque(maxlen=_WINDOW)
        self._pairs, self._frozen, self._agreement = 0, 0, 0.0
        self._proven: Check | None = None
        self._harmless = np.array([guess.harmless for guess in guesses()])

    def add(self, correlations: np.ndarray, way_is_known: bool) -> None:
        """Takes the `agreement` of two images. If the scans confirm the distance between them, it is not doubted."""
        if way_is_known:
            correlations = np.where([guess.kind == "way" for guess in guesses()], correlations[0], correlations)
        self._recent.append(correlations)
        self._pairs, self._agreement = self._pairs + 1, self._agreement + correlations[self._harmless].max()
        if len(self._recent) == _WINDOW and (check := self._explained()) and check.level == "bad":
            self._proven = check

    @property
    def needs_edges(self) -> bool:
        """Whether the camera has moved too little to be judged from view to view."""
        return self._pairs < _ENOUGH and len(self._edges) < _ENOUGH

    def add_edges(self, correlations: np.ndarray) -> None:
        """Takes the `edge_agreement` of one image."""
        self._edges.append(correlations)

    def add_frozen(self) -> None:
        """Counts two images that are the same, though the camera moved between them."""
        self._frozen += 1

    def result(self) -> Check:
        """Returns the camera's check, from the measurements so far."""
        if self._frozen >= max(self._pairs / 2, 1):
            finding = f"The images of {self._camera} are frozen: they stay the same while the robot moves."
            return Check(self._name, "bad", finding, "Check the camera and its driver, and record again.", "images")
        if check := self._proven or self._explained() or self._explained_by_edges():
            return check
        if not self._pairs:
            return Check(self._name, "good", "Its edges show no fault. It was not checked from view to view.")
        agreement = self._agreement / self._pairs
        if agreement >= _AGREES or self._pairs < _ENOUGH:
            return Check(self._name, "good", f"Its colours agree from view to view (correlation {agreement:.2f}).")
        finding = f"The colours of {self._camera} do not agree from view to view (correlation {agreement:.2f})."
        advice = f"Its calibration is far off, or its images are of another time or recording. {_CALIBRATE}"
        return Check(self._name, "bad" if agreement < 0.7 * _AGREES else "doubtful", finding, advice, "calibration")

    def _explained(self) -> Check | None:
        """Names the fault whose correction makes the recent images agree clearly better, if there is one."""
        if not self._recent:
            return None
        scores = np.mean(self._recent, 0)
        harmless, best = int(np.where(self._harmless, scores, -1).argmax()), int(scores.argmax())
        given, gains = scores[harmless], np.array([each[best] - each[harmless] for each in self._recent])
        # A fault shows in most pairs. What one rough pose does to one pair must not count.
        gain = min(gains.mean(), 1.5 * np.median(gains)) * min(len(gains) / _ENOUGH, 1)
        if gain < _DOUBTFUL_GAIN or scores[best] < _AGREES:
            return None
        cause, fault, advice = self._describe(guesses()[best])
        finding = f"{fault} Its colours agree from view to view to {given:.2f}, and to {scores[best]:.2f} without that."
        return Check(self._name, "bad" if gain > _BAD_GAIN else "doubtful", finding, advice, cause)

    def _explained_by_edges(self) -> Check | None:
        """Returns a check that names a rotation which makes the edges agree clearly better, if there is one."""
        if not self._edges or self._pairs >= _ENOUGH:
            return None
        scores = np.mean(self._edges, 0)
        gain, best = scores.max() - scores[self._harmless].max(), guesses()[int(scores.argmax())]
        gain *= min(len(self._edges) / _ENOUGH, 1)
        if gain < _EDGE_GAINS[0] or best.kind != "turn":
            return None
        cause, fault, advice = self._describe(best)
        finding = f"{fault} The edges in its images do not lie on those in the scans."
        return Check(self._name, "bad" if gain > _EDGE_GAINS[1] else "doubtful", finding, advice, cause)

    def _describe(self, guess: Guess) -> tuple[str, str, str]:
        """Returns the cause, the finding and the advice for the fault that a guess corrects."""
        camera, size = self._camera, guess.size
        if guess.kind == "clock":
            fault = (
                f"The clock of {camera} is about {abs(size):.2f} s {'ahead of' if size > 0 else 'behind'} the scans'."
            )
            advice = (
                f"Add {size:+.2f} to its entry in input.clock_offsets, which is 0 unless you set it: "
                f"--set 'input.clock_offsets={{{camera}: {size:.2f}}}'. `panogs inspect --clocks` measures it finely."
            )
            return "clock", fault, advice
        if guess.kind == "way":
            fault = f"The poses are out of scale: they move about {1 / size:.2g} times as far as {camera} does."
            return "pose_scale", fault, "The scans cannot show the speed here. Give right poses with input.poses."
        if guess.kind == "size":
            fault = (
                f"The intrinsics of {camera} are for images of another size: they should be {size:.2g} times as large."
            )
            return "calibration", fault, "Correct its CameraInfo or its calibration file."
        if guess.kind == "lens":
            fault = f"The focal length of {camera} is wrong: it should be about {size:g} times as long."
            return "calibration", fault, "Check that its intrinsics are for images of this size and binning."
        how = f"turned by about {size:.0f} degrees" if guess.kind == "turn" else "shifted"
        return "calibration", f"The calibration of {camera} is wrong: the camera is {how}.", _CALIBRATE
