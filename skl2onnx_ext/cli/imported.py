"""MODEL as `module:name` or `path/to/file.py:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import InputError, short_message
from ..registry.own_code import is_own_module


def split_reference(path: Path) -> tuple[str, str] | None:
    """The module or its file, and the dotted name in it. None for a plain path, also with a drive letter."""
    module, _, name = str(path).rpartition(":")
    is_module = module.endswith(".py") or _is_dotted_name(module)
    return (module, name) if is_module and _is_dotted_name(name) and path.drive != f"{module}:" else None


def _is_dotted_name(text: str) -> bool:
    return all(map(str.isidentifier, text.split(".")))


def import_object(module: str, name: str) -> Any:
    found, owner = _imported(module), module
    for part in name.split("."):
        if not hasattr(found, part):
            own = [key for key, each in getattr(found, "__dict__", {}).items() if _is_defined_in(found, each)]
            listed = f" It defines {', '.join(own[:20])}." if own else ""
            raise InputError(f"{owner} has no {part!r}.{listed}")
        if isinstance(found, type) and type(vars(found).get(part)) is type(import_object):
            raise InputError(f"{owner} is a class. Make an instance of it in {module}, and name that one's method.")
        found, owner = getattr(found, part), f"{owner}{':' if owner == module else '.'}{part}"
    if isinstance(found, type):
        raise InputError(f"{owner} is a class. Make an instance of it in {module}, and name that.")
    return found


def _is_defined_in(module: Any, value: Any) -> bool:
    return isinstance(module, ModuleType) and callable(value) and getattr(value, "__module__", None) == module.__name__


def _imported(module: str) -> Any:
    """As Python runs a script or `-m`: the file's folder and the working directory are importable."""
    file = Path(module).resolve() if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"Cannot read {module}: there is no such file.")
    folders = [str(each) for each in (file and file.parent, Path.cwd()) if each]
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    importlib.invalidate_caches()
    try:
        return _from_file(file) if file else importlib.import_module(module)
    except SystemExit as error:
        raise InputError(
            f'{module} exits when it is imported. Put what it runs under `if __name__ == "__main__":`.'
        ) from error
    except Exception as error:  # the user's code can raise anything
        if not isinstance(error, ModuleNotFoundError) or not error.name:
            raise InputError(f"Importing {module} fails with {type(error).__name__}: {short_message(error)}") from error
        if not file and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module {module!r} in {Path.cwd()} or among the installed ones. Run the command in its "
                "folder, or give its file, as in path/to/file.py:function."
            ) from error
        raise missing_package_error(module, error) from error


def missing_package_error(source: object, error: ImportError) -> InputError:
    return InputError(f"{source} needs the package {error.name!r}. Install it, or add its folder to PYTHONPATH.")


def _from_file(file: Path) -> Any:
    """A file in a package is imported with it, so that its relative imports work."""
    names, folder = [file.stem], file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        names, folder = [folder.name, *names], folder.parent
    if len(names) > 1:
        sys.path.insert(0, str(folder))
        return importlib.import_module(".".join(names).removesuffix(".__init__"))
    # The tracer tells the user's code from a library's by the name of its module.
    name = file.stem if is_own_module(file.stem) and file.stem not in sys.modules else f"{file.stem}_file"
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
