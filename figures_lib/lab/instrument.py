"""The commands of NIST's optbayesexpt protocol, carried out on an experiment (chapter 15)."""

import json
import warnings
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Surprise
from ..files import stage_file
from ..sequential.experiment import Experiment
from .log import MeasurementLog

Request = dict[str, Any]
NewRunHook = Callable[[Request], Experiment | None]


def get_request_path(log_path: Path) -> Path:
    """The file that holds the `newrun` request from which the log's experiment was made."""
    return Path(f"{log_path.resolve()}.newrun.json")


def restore_experiment(log_path: Path, hook: NewRunHook | None) -> Experiment | None:
    """The experiment that `hook` returned for the log's run, if it returned one."""
    request_path = get_request_path(log_path)
    if not (log_path.exists() and request_path.exists()):
        return None
    try:
        request = json.loads(request_path.read_bytes())
        experiment = hook(request) if hook else None
    except Exception as error:
        raise ValueError(f"newrun failed on the request in {request_path}: {error!r}") from None
    if not isinstance(experiment, Experiment):
        raise ValueError(
            f"{log_path} belongs to an Experiment that newrun returned, but newrun now returns "
            f"none for the request in {request_path}. Delete that file to use `experiment`"
        )
    return experiment


class Instrument:
    """`fresh` is the experiment before any logged reading. `newrun` is the user's hook, if any."""

    def __init__(
        self,
        log: MeasurementLog,
        fresh: Experiment,
        newrun: NewRunHook | None,
        report: Callable[[str], None],
    ) -> None:
        self.log, self.fresh, self.hook, self.report = log, fresh, newrun, report
        self.finished = False

    def answer(self, request: Any) -> Any:
        if not isinstance(request, dict) or not isinstance(request.get("command"), str):
            raise ValueError('a request must be like {"command": "optset"}')
        experiment = self.log.experiment
        match request["command"].strip():
            case "ready":
                return "OK"
            case "optset":
                return list(experiment.ask().values())
            case "goodset":
                pickiness = _numbers("pickiness", request.get("pickiness", 15))
                return list(experiment.ask(pickiness=pickiness).values())
            case "newdat":
                return self._newdat(request)
            case "getmean":
                return np.hstack(list(experiment.belief.mean.values())).tolist()
            case "getstd":
                return np.hstack(list(experiment.belief.sd.values())).tolist()
            case "getcov":
                return experiment.belief.cov.tolist()
            case "getpar" | "getpdf":
                return experiment.belief._theta.T.tolist()
            case "getwgt":
                return experiment.belief.weights.tolist()
            case "getset":
                return [column.tolist() for column in experiment._candidates.columns.values()]
            case "getcon":
                function, columns = experiment.model._function, experiment._candidates.columns
                unset = [name for name in function.settings if name not in columns]
                return [
                    np.asarray(function.signature.parameters[k].default).tolist() for k in unset
                ]
            case "status":
                readings, left_out = len(experiment._readings.told), len(experiment.left_out)
                return {"readings": readings, "left_out": left_out, "misfit": experiment.misfit}
            case "newrun":
                return self._newrun(request)
            case "done":
                self.finished = True
                return "OK"
        raise ValueError(
            f"there is no command {request['command'][:40]!r}. Ask with optset, tell with newdat, "
            "and read the estimates with getmean and getstd"
        )

    def _newdat(self, request: Request) -> Any:
        experiment = self.log.experiment
        for field in ("x", "y"):
            if field not in request:
                raise ValueError(f"newdat needs x and y, but has no {field}")
        names, x = list(experiment._candidates.columns), request["x"]
        if not isinstance(x, list) or len(x) != len(names):
            raise ValueError(f"x must be a list with a value for each of {names}")
        numeric = experiment._candidates.numeric
        setting = {
            k: _numbers(k, v, bool) if numeric[k] else v for k, v in zip(names, x, strict=True)
        }
        # NIST's clients must send an s even where the noise is counted or unknown.
        model = experiment.model
        unknown = set(model._prior.where) - set(model._function.parameters)
        own_noise = experiment._readings.are_counts or unknown or isinstance(model._noise_sd, str)
        sd = None if own_noise or request.get("s") is None else _numbers("s", request["s"])
        y, left_out = _numbers("y", request["y"]), len(experiment.left_out)
        with warnings.catch_warnings(record=True, action="always", category=Surprise) as caught:
            experiment.tell(setting, y, sd)
        messages = [str(each.message) for each in caught if each.category is Surprise]
        for message in messages:
            self.report(message)
        if len(experiment.left_out) > left_out:
            return {"error": ". ".join(messages), "logged": True}
        return "OK"

    def _newrun(self, request: Request) -> str:
        request_data = json.dumps(request).encode()  # before the hook can change it
        chosen = self.hook(request) if self.hook else None
        if chosen is self.log.experiment or not isinstance(chosen, Experiment | None):
            raise ValueError("the newrun function must return a new Experiment, or None")
        request_path = get_request_path(self.log.path)
        if chosen is None:
            kept = self.log._start_again(deepcopy(self.fresh))
            request_path.unlink(missing_ok=True)
        else:
            with stage_file(request_path, request_data, overwrite=True):
                kept = self.log._start_again(chosen)
        self.report(f"A new run has begun. The last one is in {kept.name}")
        return "OK"


def _numbers(name: str, value: Any, *also: type) -> Any:
    """NumPy would take the text "5" or true for a number."""
    leaves = np.array(value, dtype=object).ravel()
    if not all(type(leaf) in (int, float, *also) for leaf in leaves):
        raise ValueError(f"{name} must be a number, or a list of numbers")
    return value
