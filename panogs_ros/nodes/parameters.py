"""Offers every setting as a ROS parameter. Given parameters override the file named by `config`, as --set does."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from panogs_ros.config import Config, load_config
from panogs_ros.config.documents import parse_yaml
from panogs_ros.config.section import choices, limits
from panogs_ros.errors import InputError

CONFIG_HELP = "A YAML file of settings, as for `panogs map --config`. Other parameters override it."
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class Parameters:
    """Declares and checks a node's parameters.

    `extras` are those that are no settings, each with its default and description. `obstacle` gives the reason why
    no parameter can be set at present, or an empty text.
    """

    def __init__(self, node: Node, extras: dict[str, tuple[Any, str]], obstacle: Callable[[], str] = str) -> None:
        self._node, self._extras, self._obstacle = node, {"config": ("", CONFIG_HELP)} | extras, obstacle
        # rclpy has no public way to see a mistyped name but to declare all, which fails on an empty list.
        self._given = _values(node._parameter_overrides.values())
        self._declare()

    def __getitem__(self, extra: str) -> Any:
        return self._given.get(extra, self._extras[extra][0])

    def config(self, changes: dict[str, Any] | None = None) -> Config:
        """The settings that the parameters give, with any further `changes`."""
        given = self._given | (changes or {})
        # A parameter cannot hold a mapping, so those settings are YAML text.
        mappings = {name for name, _, value in Config().leaves() if isinstance(value, dict)}
        settings = {
            name: parse_yaml(str(value), name) if name in mappings else value
            for name, value in given.items()
            if name not in self._extras
        }
        return load_config(given.get("config"), settings)

    def refresh(self) -> None:
        """Declares the parameters with the values now in force, since a new file or quality changes other settings."""
        self._node.remove_on_set_parameters_callback(self._on_set)
        self._declare()

    def _declare(self) -> None:
        declared = [
            (name, self[name], ParameterDescriptor(description=text)) for name, (_, text) in self._extras.items()
        ]
        for name, field, value in self.config().leaves():
            declared.append((name, json.dumps(value) if isinstance(value, dict) else value, _describe(field, value)))
        for name, value, descriptor in declared:
            if self._node.has_parameter(name):
                self._node.undeclare_parameter(name)
            descriptor.dynamic_typing = True  # The schema checks the type, and takes 1 for 1.0.
            self._node.declare_parameter(name, value, descriptor, ignore_override=True)
        self._node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = _values(parameters)
        try:
            if changes and (reason := self._obstacle()):
                raise InputError(reason)
            self.config(changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._given |= changes
        return SetParametersResult(successful=True)


def _values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """The values of parameters that are not ROS's own. ROS reads an empty list as no value."""
    ours = (parameter for parameter in parameters if not parameter.name.startswith(ROS_OWN))
    return {parameter.name: [] if parameter.value is None else parameter.value for parameter in ours}


def _describe(field: FieldInfo, value: Any) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=field.description or "")
    if words := choices(field):
        descriptor.additional_constraints = f"One of: {', '.join(words)}"
    bounds = {rule[0]: limit for rule, limit in limits(field).items()}
    if bounds and type(value) is int:
        descriptor.integer_range = [
            IntegerRange(from_value=bounds.get("g", -sys.maxsize), to_value=bounds.get("l", sys.maxsize))
        ]
    if bounds and type(value) is float:
        low, high = bounds.get("g", -sys.float_info.max), bounds.get("l", sys.float_info.max)
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor
