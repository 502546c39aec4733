"""One model in a MOJO: the settings, columns and domains that `model.ini` lists, and the entries beside it."""

import re
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.forest import unreadable_model_error
from ...utils.arrays import F64, Array
from ...utils.model_file import ModelFile
from ..unknown import require_known, unknown_error

INI = "model.ini"
Chosen = TypeVar("Chosen")

#: Without the numbers at their ends.
_SETTINGS = """
    h2o_version mojo_version license algo algorithm endianness category uuid timestamp supervised escape_domain_values
    n_features n_classes n_columns n_domains offset_column fold_column default_threshold balance_classes
    prior_class_distrib model_class_distrib calib_method calib_glm_beta calib_min_x calib_max_x _genmodel_encoding
    _n_orig_names _n_orig_domain_values _m_orig_domain_values_ _orig_projection_array
    n_trees n_trees_per_class distribution link_function init_f binomial_double_trees
    min_path_length max_path_length output_anomaly_flag
    cats nums cat_offsets use_all_factor_levels mean_imputation num_means cat_modes
    beta family link tweedie_link_power dispersion_estimated
    booster ntrees sparse has_offset use_java_scoring_by_default
    mini_batch_size norm_mul norm_sub norm_resp_mul norm_resp_sub activation neural_network_sizes weight_layer
    bias_layer hidden_dropout_ratios
    submodel_count submodel_key_ submodel_dir_ base_models_num base_model metalearner metalearner_transform
"""
_SECTIONS = re.compile(r"\s*\[info\]\n(.*?)\n\[columns\]\n(.*?)\n\[domains\]\n(.*)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r"}


class Archive:
    def __init__(self, file: ModelFile, folder: str = "") -> None:
        self.file, self.folder = file, folder
        if (found := _SECTIONS.fullmatch(self._text(INI))) is None:
            raise unreadable_model_error(f"its {INI} lacks a section")
        info, columns, domains = ([*filter(None, map(str.strip, each.split("\n")))] for each in found.groups())
        settings = {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in info)}
        self._settings = {name: value for name, value in settings.items() if value != "null"}
        self._domains = {int(column): rest.split() for column, _, rest in (line.partition(":") for line in domains)}
        self.columns = columns
        if len(columns) != self.count("n_columns") or len(self._domains) != self.count("n_domains"):
            raise unreadable_model_error(f"its {INI} lists other columns or domains than it states")

    def __contains__(self, name: str) -> bool:
        return name in self._settings

    def require_known_settings(self) -> None:
        require_known({name.rstrip("0123456789") for name in self._settings}, {*_SETTINGS.split()}, "setting", "H2O")
        self.choice("endianness", {"LITTLE_ENDIAN": None}, "LITTLE_ENDIAN")

    def text(self, name: str, default: str | None = None) -> str:
        if (value := self._settings.get(name, default)) is None:
            raise unreadable_model_error(f"it lacks the setting {name!r}")
        return value

    def choice(self, name: str, table: Mapping[str, Chosen], default: str | None = None) -> Chosen:
        if (value := self.text(name, default)) not in table:
            raise unknown_error(f"the {name} {value!r}", "H2O", f"Refit with one of {', '.join(table)}")
        return table[value]

    def flag(self, name: str) -> bool:
        return self.choice(name, {"true": True, "false": False}, "false")

    def count(self, name: str, default: int | None = None) -> int:
        if (value := int(self.text(name, None if default is None else str(default)))) < 0:
            raise unreadable_model_error(f"its setting {name!r} is negative")
        return value

    def number(self, name: str) -> float:
        return float(self.numbers(name, 1)[0])

    def numbers(self, name: str, size: int | None = None) -> Array:
        """Finite ones."""
        listed = self.text(name, "" if size == 0 else None).strip("[]")
        values = np.array(listed.split(",") if listed else [], F64)
        if size not in (None, len(values)) or not np.isfinite(values).all():
            raise unreadable_model_error(f"its setting {name!r} is not {size or 'a list of'} finite numbers")
        return values

    def has(self, entry: str) -> bool:
        return self.file.has(self.folder + entry)

    def read(self, entry: str) -> bytes:
        return self.file.read(self.folder + entry)

    def lines(self, entry: str, count: int, is_escaped: bool = True) -> list[str]:
        lines = self._text(entry).split("\n")[:-1]
        if len(lines) != count:
            raise unreadable_model_error(f"its entry {entry!r} does not have {count} lines")
        return [re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), each) for each in lines] if is_escaped else lines

    def domain(self, column: int) -> list[str] | None:
        """The levels of a categorical column."""
        if column not in self._domains:
            return None
        count, name = self._domains[column]
        return self.lines(f"domains/{name}", int(count), self.flag("escape_domain_values"))

    def _text(self, entry: str) -> str:
        try:
            return self.read(entry).decode().replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise UnsupportedModelError(
                f"its entry {entry!r} is not UTF-8. Start H2O with `-Dfile.encoding=UTF-8`, and save the MOJO again."
            ) from error
