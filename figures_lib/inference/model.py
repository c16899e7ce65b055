"""A model is a plain NumPy function, a prior and a kind of noise (chapter 3)."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import isfunction, signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, Seed, count, finite, positive, require
from .function import Columns, Function, Table, as_table, with_floats
from .likelihood import Binomial, Family, Normal, Poisson, Prediction, evaluate_log_likelihood
from .prior import Prior, PriorSpec

NOISES = ("gaussian", "poisson", "binomial")
# The function is given at most about this many numbers to compute at once.
BLOCK_SIZE = 2**17
MOST_COUNTS = 1e10  # beyond this, the terms of a count's log-likelihood cancel


class Model:
    r"""What an instrument would read: $y = f(x, \theta) + \varepsilon$, or a count. See chapter 3.

    Parameters
    ----------
    function
        Plain NumPy, as for `curve_fit`. Arguments that have a prior are *parameters*, and the
        others are *settings*. Each parameter arrives as a column of samples, of shape `(n, 1)`, and
        each setting as a row, of shape `(k,)`, so that ordinary arithmetic gives `(n, k)`.
        Return a tuple for several outputs. Wrap a function of single numbers in `np.vectorize`.
    prior
        A frozen `scipy.stats` distribution for each parameter's name. A tuple of names may share
        a `Gaussian`, `multivariate_normal`, `multivariate_t` or `dirichlet`. Under one name, such
        a prior makes a vector parameter, which arrives with shape `(n, 1, d)`.
    noise_sd
        For Gaussian noise: a number, one for each output, the name of a parameter with a prior,
        or a function of the predicted mean. Its further arguments, if they have no default, are
        settings or parameters, as in `lambda mean, share: share * mean`.
    noise
        `"gaussian"`; `"poisson"`, where the function gives the mean count; or `"binomial"`, where
        it gives the chance of success.
    trials
        The number of binomial trials in a reading, or the name of a setting that holds it.

    Attributes
    ----------
    parameters : list of str
        A name for each unknown number, in the order of the prior.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> model = Model(lambda t, rate: np.exp(-rate * t), {"rate": uniform(0, 2)}, noise_sd=0.1)
    >>> model.predict({"t": [0, 1]}, {"rate": 0.5}).round(3)
    array([1.   , 0.607])
    """

    def __init__(
        self,
        function: Callable[..., Any],
        prior: PriorSpec,
        noise_sd: ArrayLike | Callable[..., ArrayLike] | None = None,
        *,
        noise: str = "gaussian",
        trials: int | str | None = None,
    ) -> None:
        if noise not in NOISES:
            raise ValueError(f"noise must be one of {NOISES}, but it is {noise!r}")
        if (noise_sd is None) == (noise == "gaussian"):
            raise ValueError("noise_sd is needed for Gaussian noise, and for no other kind")
        if trials is not None and noise != "binomial":
            raise ValueError('trials goes with noise="binomial"')
        self._prior = Prior(prior)
        self._function = Function(function, self._prior, "the model's function")
        self._noise, self._trials = noise, 1 if trials is None else trials
        self._noise_sd: Any = noise_sd
        self._noise_needs: list[str] = []
        if isinstance(noise_sd, str):
            if not isinstance(self._prior.where.get(noise_sd), int):
                raise ValueError(f"noise_sd names {noise_sd!r}, which has no prior of its own")
            self._noise_needs = [noise_sd]
        elif callable(noise_sd):
            self._noise_needs = _noise_arguments(noise_sd, self._function)
        elif noise_sd is not None:
            self._noise_sd = positive("noise_sd", noise_sd)
        for name in self._prior.where:
            if name not in [*self._function.parameters, *self._noise_needs]:
                raise ValueError(
                    f"the prior has {name!r}, but the function's arguments are "
                    f"{self._function.signature}"
                )
        self.parameters = list(self._prior.labels)
        needs = [*self._noise_needs, *[trials] * isinstance(trials, str)]
        self._noise_settings = [str(name) for name in needs if name not in self._prior.where]
        self._noise_takes_floats: dict[str, bool] = {}

    def __init_subclass__(cls) -> None:
        for name in ("sample", "predict", "measure", "log_likelihood"):
            if getattr(cls, name) is not getattr(Model, name):
                raise TypeError(
                    f"{cls.__name__} overrides Model.{name}, which the posteriors and estimators "
                    "never call, so they would ignore it. Pass the mean as function, the prior as "
                    "prior, and the likelihood as noise_sd or noise"
                )

    def sample(self, n: int, *, rng: Seed = None) -> dict[str, Floats]:
        """Draw `n` sets of parameters from the prior, as an array for each name. See chapter 3.

        Examples
        --------
        >>> from scipy.stats import uniform
        >>> line = Model(lambda x, slope: slope * x, {"slope": uniform(0, 2)}, noise_sd=0.1)
        >>> line.sample(500, rng=0)["slope"].shape
        (500,)
        """
        z = np.random.default_rng(rng).standard_normal((count("n", n), self._prior.size))
        return self._prior.named(self._prior.from_normal(z))

    def predict(self, design: Table, parameters: Mapping[str, ArrayLike]) -> Floats:
        r"""The mean reading, $f(x, \theta)$, at each of the `k` rows of `design`.

        One value for each parameter gives shape `(k,)`, and `n` samples give `(n, k)`. Several
        outputs add a last axis. See chapter 3.

        Examples
        --------
        >>> from scipy.stats import uniform
        >>> line = Model(lambda x, slope: slope * x, {"slope": uniform(0, 2)}, noise_sd=0.1)
        >>> line.predict({"x": [1, 2]}, {"slope": [0.5, 1.5]})
        array([[0.5, 1. ],
               [1.5, 3. ]])
        """
        forward = Forward(self, design)
        return forward.unflatten(forward.predict_at(self._columns(parameters)).mean)

    def measure(
        self, design: Table, parameters: Mapping[str, ArrayLike], *, rng: Seed = None
    ) -> Floats:
        r"""Simulate readings from $p(y \mid \theta)$: `predict`, with noise. See chapter 3.

        Examples
        --------
        >>> from scipy.stats import uniform
        >>> line = Model(lambda x, slope: slope * x, {"slope": uniform(0, 2)}, noise_sd=0.1)
        >>> line.measure({"x": [10, 20]}, {"slope": 1.5}, rng=0).round()
        array([15., 30.])
        """
        forward = Forward(self, design)
        prediction = forward.predict_at(self._columns(parameters))
        normals = np.random.default_rng(rng).standard_normal(prediction.mean.shape)
        return forward.unflatten(forward.family.sample(prediction, normals))

    def log_likelihood(
        self, design: Table, y: ArrayLike, parameters: Mapping[str, ArrayLike]
    ) -> Floats:
        r"""$\log p(y \mid \theta)$ of the readings `y`, for each sample of the parameters.

        It is −∞ where the function overflows to infinity. NaN is an error. See chapter 3.

        Examples
        --------
        >>> from scipy.stats import uniform
        >>> line = Model(lambda x, slope: slope * x, {"slope": uniform(0, 2)}, noise_sd=0.1)
        >>> line.log_likelihood({"x": [1]}, [1.0], {"slope": [1.0, 1.1]}).round(2)
        array([1.38, 0.88])
        """
        forward = Forward(self, design)
        return forward.log_likelihood_at(forward.check_readings(y), self._columns(parameters))

    def __repr__(self) -> str:
        settings = self._function.settings
        return f"Model(parameters={self.parameters}, settings={settings}, noise={self._noise!r})"

    def _columns(self, parameters: Mapping[str, ArrayLike]) -> Floats:
        names = self._prior.where
        if set(parameters.keys()) != set(names):
            raise ValueError(f"parameters must have {list(names)}, but has {list(parameters)}")
        values = {name: finite(name, parameters[name]) for name in names}
        parts = [
            values[k][..., None] if isinstance(v, int) else values[k] for k, v in names.items()
        ]
        try:
            samples = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
            theta = np.empty((*samples, self._prior.size))
            for part, where in zip(parts, names.values(), strict=True):
                theta[..., slice(where, where + 1) if isinstance(where, int) else where] = part
        except ValueError:
            shapes = {name: value.shape for name, value in values.items()}
            raise ValueError(f"parameters must hold equally many samples, not {shapes}") from None
        return theta


def _noise_arguments(noise_sd: Callable[..., Any], function: Function) -> list[str]:
    """The settings and parameters that it needs after the mean. Its defaults are left alone."""
    if not isfunction(noise_sd):  # such as np.sqrt, or an interpolator
        return []
    arguments = signature(noise_sd).parameters.values()
    names = [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    if names and names[0] != "mean" and names[0] in [*function.settings, *function.prior.where]:
        raise ValueError(
            "noise_sd gets the predicted mean first, and then settings or parameters by name. "
            f"Write it as lambda {', '.join(['mean', *names])}: ..."
        )
    return [a.name for a in arguments if a.name in names[1:] and a.default is a.empty]


class Forward:
    """A model at one design: from parameters to the distribution of a flat list of readings."""

    def __init__(self, model: Model, design: Table, prior: Prior | None = None) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not a {type(model).__name__}")
        self.model, self.prior = model, prior or model._prior
        self.runs = 0
        settings, rows = as_table("design", design)
        trials = model._trials
        function = model._function
        used = function.check_settings(settings, model._noise_settings)
        self.settings = with_floats(
            used, partial(function.at_centre, rows=rows), function.takes_floats
        )
        self.shape = (rows, *function.outputs(self.settings, rows))
        self.size = int(np.prod(self.shape))
        for_noise = {name: settings[name] for name in model._noise_needs if name in settings}
        attempt = partial(self._noise_sd, np.ones((1, self.prior.size)), np.ones((1, *self.shape)))
        self._for_noise = with_floats(for_noise, attempt, model._noise_takes_floats)
        self.family: Family
        if model._noise == "binomial":
            n = finite("trials", settings[trials] if isinstance(trials, str) else trials)
            require(
                "trials",
                n,
                (n >= 1) & (n <= MOST_COUNTS) & (n == n.round()),
                "be whole, from 1 to 1e10",
            )
            self._trials = np.repeat(np.broadcast_to(n, rows), self.size // rows)
            self.family = Binomial(self._trials)
        elif model._noise == "poisson":
            self.family = Poisson()
        else:
            self.family = Normal(sd_varies=not isinstance(model._noise_sd, np.ndarray))
            if not self.family.sd_varies and model._noise_sd.shape not in ((), self.shape[1:]):
                raise ValueError(
                    f"noise_sd must be one number, or one for each of the function's "
                    f"{self.size // rows} outputs, but has shape {model._noise_sd.shape}"
                )

    def predict(self, z: Floats, allow_infinite: bool = False) -> Prediction:
        """The prediction, of shape (..., size), at standard normal coordinates (..., d)."""
        return self.predict_at(self.prior.from_normal(z), allow_infinite)

    def predict_at(self, theta: Floats, allow_infinite: bool = False) -> Prediction:
        """Inference passes `allow_infinite`: it needs no observation simulated from an overflow."""
        flat = theta.reshape(-1, self.prior.size)
        self.runs += len(flat)
        values = self.model._function(flat, self.settings, self.shape[0], allow_infinite)
        mean, sd = self._with_noise(flat, values, allow_infinite)
        shape = (*theta.shape[:-1], self.size)
        if sd.ndim < mean.ndim:
            sd = np.broadcast_to(sd, self.shape).ravel()
            return Prediction(mean.reshape(shape), np.broadcast_to(sd, shape))
        return Prediction(mean.reshape(shape), np.broadcast_to(sd, mean.shape).reshape(shape))

    def log_likelihood_at(self, y: Floats, theta: Floats) -> Floats:
        flat = theta.reshape(-1, self.prior.size)
        blocks = np.array_split(flat, min(len(flat), 1 + len(flat) * self.size // BLOCK_SIZE))
        predictions = (self.predict_at(block, allow_infinite=True) for block in blocks)
        values = [evaluate_log_likelihood(self.family.log_likelihood, y, p) for p in predictions]
        return np.concatenate(values).reshape(theta.shape[:-1])[()]

    def misses_at(self, y: Floats, theta: Floats) -> Floats:
        return self.family.compute_residuals(y, self.predict_at(theta)).reshape(self.shape)

    def unflatten(self, readings: Floats) -> Floats:
        return readings.reshape(*readings.shape[:-1], *self.shape).copy()

    def check_readings(self, y: ArrayLike) -> Floats:
        y = np.atleast_1d(finite("y", y))
        if y.shape != self.shape:
            raise ValueError(f"y must have shape {self.shape}, to match the design, not {y.shape}")
        y = y.ravel()
        if self.model._noise != "gaussian":
            require("y", y, (y >= 0) & (y == y.round()), "be counts")
            require("y", y, y <= MOST_COUNTS, "not exceed 1e10; use noise_sd=np.sqrt instead")
        if self.model._noise == "binomial":
            require("y", y, y <= self._trials, "not exceed the number of trials")
        return y

    def _with_noise(
        self, theta: Floats, values: Floats, allow_infinite: bool
    ) -> tuple[Floats, Floats]:
        model = self.model

        def check(what: str, numbers: Floats, valid: Any) -> None:
            model._function.require(what, numbers, valid, theta, self.settings)

        if model._noise == "poisson":
            check("a Poisson mean must not be negative", values, values >= 0)
            if not allow_infinite:
                rule = "a Poisson mean over 1e10 needs noise_sd=np.sqrt instead"
                check(rule, values, values <= MOST_COUNTS)
            return values, np.sqrt(np.maximum(values, 1e-12))
        if model._noise == "binomial":
            check("a chance must be from 0 to 1", values, (values >= 0) & (values <= 1))
            mean = values * self._trials.reshape(self.shape)
            return mean, np.sqrt(np.maximum(mean * (1 - values), 1e-12))
        if isinstance(model._noise_sd, np.ndarray):
            return values, model._noise_sd
        sd = np.broadcast_to(self._noise_sd(theta, values, self._for_noise), values.shape)
        valid = (sd > 0) | np.isinf(values) if allow_infinite else (sd > 0) & (sd < np.inf)
        check("noise_sd must be positive and finite", sd, valid)
        return values, sd

    def _noise_sd(self, theta: Floats, values: Floats, settings: Columns) -> Floats:
        rule, known = self.model._noise_sd, self.prior.named(theta[:, None]) | settings
        # An axis for the outputs, if there are several, lets these broadcast against the mean.
        given = {
            k: known[k][..., None] if self.shape[1:] else known[k] for k in self.model._noise_needs
        }
        with np.errstate(all="ignore"):
            return np.asarray(
                given[rule] if isinstance(rule, str) else rule(values, **given), float
            )
