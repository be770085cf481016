"""The viewer's form for a query: a text or an image, the options, and the list of matches."""

from collections.abc import Callable
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import viser

from panogs_ros.errors import InputError
from panogs_ros.map.results import Instance
from panogs_ros.panoptic_map import PanopticMap
from panogs_ros.query.answer import Answer
from panogs_ros.viewer.pages import panel

_NO_CHOICE = "choose one to go there"
_LISTED = 200  # matches


class QueryForm:
    """Calls `on_change` with viser's event when the user asks anew, and `on_choice` when they choose a match."""

    def __init__(self, gui: viser.GuiApi, on_change: Callable[[Any], None], on_choice: Callable[[Any], None]) -> None:
        self.text = ""  # as it was last submitted
        self._image: viser.UploadedFile | None = None
        self._choices: dict[str, Instance] = {}
        with gui.add_form(None) as form:
            typed = gui.add_text("Find", "", hint="Type a name or a sentence, and press Enter.")
            self._parts = gui.add_checkbox("in parts", False, hint="Pieces of objects, and small things.")
        with gui.add_folder("More options", expand_by_default=False):
            upload = gui.add_upload_button("Find by image", mime_type="image/*", hint="A picture of the thing.")
            self._radius = gui.add_number("Within (m)", 0.0, min=0, step=0.5, hint="Of where you look. 0 is anywhere.")
            self._likely = gui.add_checkbox("Only likely", True, hint="Untick it to set the least score.")
            self._least = gui.add_slider("Least score", 0.0, 1.0, 0.01, 0.2, visible=False)
        self._outcome = gui.add_html("")
        self._choice = gui.add_dropdown("Match", [_NO_CHOICE], visible=False)

        def submit(event: Any, image: viser.UploadedFile | None = None) -> None:
            self.text, self._image = "" if image else typed.value.strip(), image
            on_change(event)

        form.on_submit(submit)
        upload.on_upload(lambda event: submit(event, upload.value))
        for option in (self._parts, self._radius, self._likely, self._least):
            option.on_update(on_change)
        self._choice.on_update(on_choice)

    @property
    def chosen(self) -> Instance | None:
        """The match that is chosen in the list."""
        return self._choices.get(self._choice.value)

    def ask(self, known: PanopticMap, focus: np.ndarray) -> Answer | None:
        """Runs the query and shows its outcome. `focus` is the point of the world that "Within" counts from."""
        self._least.visible, answer, outcome = not self._likely.value, None, ""
        near = (focus.tolist(), self._radius.value) if self._radius.value else None
        options = self._parts.value, near, None if self._likely.value else self._least.value
        if self.text or self._image:
            self._outcome.content = panel("note", "Searching…")
            try:
                answer = self._answer(known, *options)
                outcome = panel("answer", self._image.name if self._image else self.text, answer)
            except InputError as error:
                self.text, outcome = "", panel("note", str(error))
        self._outcome.content = outcome
        listed = enumerate((answer or [])[:_LISTED], 1)
        self._choices = {f"{rank}. instance {one.id}, score {one.score:.2f}": one for rank, one in listed}
        self._choice.options, self._choice.visible = (_NO_CHOICE, *self._choices), bool(self._choices)
        return answer

    def _answer(self, known: PanopticMap, *options: Any) -> Answer:
        if not self._image:
            return known.query(self.text, *options)
        with NamedTemporaryFile(prefix="upload-", buffering=0) as file:
            file.write(self._image.content)
            return known.query_image(file.name, *options)
