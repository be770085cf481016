"""`panogs inspect`: reports what a recording holds, what `map` would use, and what is lacking. It loads no model."""

from panogs_ros.inspection.findings import Inspection, starting_config
from panogs_ros.inspection.inspector import inspect
from panogs_ros.inspection.text import as_text

__all__ = ["Inspection", "as_text", "inspect", "starting_config"]
