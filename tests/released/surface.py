"""Describes the public surface of the installed Evenhand, as plain values."""

import inspect

import typer

import evenhand
from evenhand.cli.app import app
from evenhand.config import Federation
from evenhand.config.plan import Training
from evenhand.experiments import datasets, federations, partitions


def functions():
    """Each public function's parameters, in order, with their kind and default."""
    found = {name: getattr(evenhand, name) for name in evenhand.__all__}
    for module in (datasets, federations, partitions):
        prefix = module.__name__.removeprefix("evenhand.")
        found |= {
            f"{prefix}.{name}": member
            for name, member in vars(module).items()
            if not name.startswith("_") and getattr(member, "__module__", "") == module.__name__
        }
    return {name: _parameters(one) for name, one in found.items() if inspect.isfunction(one)}


def _parameters(function):
    def default(parameter):
        if parameter.default is parameter.empty:
            return "required"
        return "a function" if callable(parameter.default) else repr(parameter.default)

    parameters = inspect.signature(function).parameters.values()
    return [[one.name, one.kind.name, default(one)] for one in parameters]


def members(returned):
    """The public members that Evenhand itself gives an object."""
    own = [cls for cls in type(returned).__mro__ if cls.__module__.startswith("evenhand")]
    names = {name for cls in own for name in (*vars(cls), *vars(cls).get("__annotations__", ()))}
    return sorted(name for name in names if not name.startswith(("_", "set_")))


def commands(group=None, prefix=""):
    """Each command's flags."""
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, f"{name} ")
        else:
            spellings = (flag for one in command.params for flag in one.opts + one.secondary_opts)
            found[prefix + name] = sorted(flag for flag in spellings if flag.startswith("--"))
    return found


def keys():
    """The keys of a federation file."""
    return sorted([*Federation.model_fields, *(f"training.{k}" for k in Training.model_fields)])
