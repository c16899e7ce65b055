"""The book's cantilever: plane-strain elasticity by finite elements (chapter 1).

The beam is clamped at x = 0 and pressed on top by θ₁ + θ₂ x / L. Displacement is linear in the
load, so we solve once for θ = (1, 0) and once for θ = (0, 1), and every other load is a sum of
the two.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import as_file, files
from typing import Any

import numpy as np
import skfem
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.linalg import splu
from skfem.helpers import ddot, eye, sym_grad, trace
from skfem.models.elasticity import lame_parameters

from .._checks import Floats, Integers, finite, positive_number, require, shaped, within

MESHES = ("coarse", "medium", "fine", "finest")
MOST_KNOTS = 2000
ELEMENT = skfem.ElementVector(skfem.ElementTriP2())


@dataclass(frozen=True)
class Stress:
    """Stresses at the six nodes of each triangle. Each has the shape of `Beam.triangles`.

    Stress jumps where skin meets core, so a node has one value for each triangle that it is in.

    Attributes
    ----------
    xx, yy, xy : numpy.ndarray
        The stresses in the plane. Tension is positive.
    zz : numpy.ndarray
        The stress across the plane, which keeps the strain within it.
    von_mises : numpy.ndarray
        One number for how hard the material is distorted, used to predict yielding.
    """

    xx: Floats
    yy: Floats
    xy: Floats
    zz: Floats

    @property
    def von_mises(self) -> Floats:
        normal = (self.xx - self.yy) ** 2 + (self.yy - self.zz) ** 2 + (self.zz - self.xx) ** 2
        return np.sqrt(normal / 2 + 3 * self.xy**2)


class Beam:
    r"""A sandwich cantilever, 100 long and 30 high, with five holes in its core.

    It is clamped at $x = 0$, and a pressure $\theta_1 + \theta_2\,x/L$ pushes down on its top.
    See chapter 1.

    Parameters
    ----------
    skin_modulus
        Young's modulus of the two outer layers.
    core_modulus
        Young's modulus of the core.
    poisson
        Poisson's ratio of both, from 0 to 0.49.
    mesh
        `"coarse"`, `"medium"`, `"fine"` or `"finest"`. For another shape, pass a scikit-fem mesh of
        triangles that fills a rectangle, holes apart, with a corner at the origin. Triangles in its
        subdomain `"skin"` are skin, and all others are core.
    damage
        `damage(x, y)` gives the share of the core's stiffness that is lost there, from 0 to 0.999.
        It is read at the centre of each triangle. See chapter 13.

    Attributes
    ----------
    mesh : skfem.MeshTri2
        The mesh of six-node triangles.
    skin_modulus, core_modulus : float
        The moduli, read-only.
    length, height : float
        The size of the beam.
    nodes : numpy.ndarray
        The coordinates of the nodes, of shape `(nodes, 2)`.
    triangles : numpy.ndarray
        The nodes of each triangle, of shape `(triangles, 6)`: three corners, then the middles of
        the edges 0–1, 1–2 and 0–2.
    is_skin : numpy.ndarray
        Whether each triangle is skin.

    Examples
    --------
    >>> Beam().sensitivity([50, 100]).round(3)
    array([[-0.236, -0.158],
           [-0.5  , -0.357]])
    """

    def __init__(
        self,
        skin_modulus: float = 2e4,
        core_modulus: float = 5e3,
        poisson: float = 0.3,
        *,
        mesh: str | skfem.MeshTri = "fine",
        damage: Callable[[Floats, Floats], ArrayLike] | None = None,
    ) -> None:
        self._skin = positive_number("skin_modulus", skin_modulus)
        self._core = positive_number("core_modulus", core_modulus)
        # Nearer to 0.5 the material keeps its volume, and these elements become too stiff.
        self._poisson = within("poisson", poisson, 0, 0.49)

        self.mesh = _load_mesh(mesh)
        scalar = skfem.Basis(self.mesh, skfem.ElementTriP2(), intorder=1)
        self.nodes: Floats = scalar.doflocs.T
        self.triangles: Integers = scalar.element_dofs.T
        self.length, self.height = map(float, self.nodes.max(axis=0))
        skin_triangles = (self.mesh.subdomains or {}).get("skin", [])
        self.is_skin = np.isin(np.arange(len(self.triangles)), skin_triangles)
        lost = finite("damage", damage(*self.nodes[self.triangles].mean(axis=1).T) if damage else 0)
        require("damage", lost, (lost >= 0) & (lost <= 0.999), "be from 0 to 0.999")
        self._modulus = np.where(self.is_skin, self._skin, self._core * (1 - lost))[:, None]
        self._free = np.repeat(self.nodes[:, 0] > 1e-9 * self.length, 2)
        level_and_slope = self._knot_forces([0, self.length]) @ [[1, 0], [1, 1]]
        self._unit_displacements = self._solve(level_and_slope)

    @property
    def skin_modulus(self) -> float:
        return self._skin

    @property
    def core_modulus(self) -> float:
        return self._core

    def sensitivity(self, x: ArrayLike, knots: ArrayLike | None = None) -> Floats:
        r"""The underside's vertical displacement at `x`, per unit of $\theta_1$ and $\theta_2$.

        The result has shape `(len(x), 2)`, and `sensitivity(x) @ theta` is what sensors at `x`
        would read without noise. Down is negative. A sensor need not be on a node.

        With `knots`, the unknowns are instead the pressures at those positions, and there is a
        column for each. The pressure is linear between knots, and 0 outside them. See chapter 5.

        Examples
        --------
        >>> (Beam().sensitivity(100) @ [5, 10]).round(1)
        array([-6.1])
        """
        x = self._positions("x", x)
        if knots is None:
            vertical = self._unit_displacements[:, 1]
        else:
            vertical = self._solve(self._knot_forces(knots))[:, 1]
        return np.asarray(self._along_face(0, x) @ vertical)

    def influence(self, x: ArrayLike, loads: ArrayLike) -> Floats:
        """The underside's vertical displacement at `x`, per unit force pressing on top at `loads`.

        The result has shape `(len(x), len(loads))`. Down is negative. See chapter 13.

        Examples
        --------
        >>> Beam().influence([0, 50, 100], loads=[25, 75]).shape
        (3, 2)
        """
        forces = self._along_face(self.height, self._positions("loads", loads)).T.toarray()
        return np.asarray(self._along_face(0, self._positions("x", x)) @ self._solve(forces)[:, 1])

    def displacement(self, theta: ArrayLike) -> Floats:
        """How far each of `nodes` moves under the load: $U$ in $KU = F$, of shape `(nodes, 2)`.

        See chapter 1.

        Examples
        --------
        >>> print(Beam().displacement([5, 10])[:, 1].min().round(1))
        -6.1
        """
        load = shaped("theta", finite("theta", theta), (2,), "the load's level and its slope")
        return np.asarray(self._unit_displacements @ load)

    def stress(self, theta: ArrayLike) -> Stress:
        """The stress field under the load `theta`, by Hooke's law. See chapter 1.

        Examples
        --------
        >>> beam = Beam()
        >>> beam.stress([5, 10]).von_mises.shape == beam.triangles.shape
        True
        """
        at_nodes = skfem.ElementTriP2.doflocs.T
        basis = skfem.Basis(self.mesh, ELEMENT, quadrature=(at_nodes, np.ones(6)))
        tensor = self._hooke(sym_grad(basis.interpolate(self.displacement(theta).ravel())))
        return Stress(tensor[0, 0], tensor[1, 1], tensor[0, 1], self._poisson * trace(tensor))

    def __repr__(self) -> str:
        moduli = f"skin_modulus={self._skin:g}, core_modulus={self._core:g}"
        return f"Beam({moduli}, poisson={self._poisson:g}, {len(self.triangles)} triangles)"

    def _hooke(self, strain: Floats) -> Floats:
        lam, mu = lame_parameters(self._modulus, self._poisson)
        stress: Floats = 2 * mu * strain + eye(lam * trace(strain), 2)
        return stress

    def _solve(self, downward: Floats) -> Floats:
        """From forces (nodes, loads) to displacements (nodes, 2 directions, loads)."""
        forces = np.stack([np.zeros_like(downward), -downward], axis=1).reshape(self.nodes.size, -1)
        displacements = np.zeros_like(forces)
        displacements[self._free] = self._factors.solve(forces[self._free])
        return displacements.reshape(len(self.nodes), 2, -1)

    @cached_property
    def _factors(self) -> Any:
        work = skfem.BilinearForm(lambda u, v, w: ddot(self._hooke(sym_grad(u)), sym_grad(v)))
        stiffness = work.assemble(skfem.Basis(self.mesh, ELEMENT, intorder=4))
        # The matrix is symmetric and positive definite, so it needs no pivoting.
        matrix = stiffness[self._free][:, self._free].tocsc()
        return splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def __getstate__(self) -> dict[str, Any]:
        # SciPy cannot pickle a factorisation. A copy makes its own if it needs one.
        return {name: value for name, value in vars(self).items() if name != "_factors"}

    def _knot_forces(self, knots: ArrayLike) -> Floats:
        """Nodal forces for a unit pressure at each knot, falling linearly to 0 at the next."""
        knots = self._positions("knots", knots)
        if not 2 <= len(knots) <= MOST_KNOTS or (np.diff(knots) <= 0).any():
            raise ValueError(f"knots must be from 2 to {MOST_KNOTS} increasing positions")
        # Between these breaks the integrand is a cubic, so two Gauss points are exact.
        breaks = np.union1d(knots, self.nodes[self._face(self.height), 0])
        half = np.diff(breaks) / 2
        x = (breaks[:-1] + half + np.outer([-1, 1], half) / np.sqrt(3)).ravel()
        pressures = np.array([np.interp(x, knots, unit, 0, 0) for unit in np.eye(len(knots))])
        return np.asarray(self._along_face(self.height, x).T @ (pressures * np.tile(half, 2)).T)

    def _face(self, height: float) -> Integers:
        nodes = np.flatnonzero(abs(self.nodes[:, 1] - height) < 1e-9 * self.height)
        return nodes[np.argsort(self.nodes[nodes, 0])]

    def _along_face(self, height: float, x: Floats) -> csr_array:
        """The matrix that takes values at the nodes to values at `x`, on the top or underside."""
        face = self._face(height)
        ends = self.nodes[face[::2], 0]
        edge = np.searchsorted(ends[1:-1], x)
        s = (x - ends[edge]) / np.diff(ends)[edge]
        # Along an edge the solution is the parabola through its two ends and its middle.
        shapes = np.c_[(1 - 2 * s) * (1 - s), 4 * s * (1 - s), (2 * s - 1) * s]
        columns = face[2 * edge[:, None] + np.arange(3)]
        layout = (shapes.ravel(), columns.ravel(), 3 * np.arange(len(x) + 1))
        return csr_array(layout, shape=(len(x), len(self.nodes)))

    def _positions(self, name: str, value: ArrayLike) -> Floats:
        x = np.atleast_1d(finite(name, value))
        if x.ndim != 1:
            raise ValueError(f"{name} must be a list of positions, but has shape {x.shape}")
        slack = 1e-12 * self.length
        on_beam = (x >= -slack) & (x <= self.length + slack)
        require(name, x, on_beam, f"be on the beam, from 0 to {self.length:g}")
        return x


def _load_mesh(mesh: str | skfem.MeshTri) -> skfem.MeshTri:
    if isinstance(mesh, skfem.MeshTri):
        ends = mesh.p[:, mesh.facets[:, mesh.boundary_facets()]]
        size = mesh.p.max(axis=1)
        for name, axis, at in [("left side", 0, 0), ("underside", 1, 0), ("top", 1, size[1])]:
            on_side = (abs(ends[axis] - at) < 1e-9 * size[axis]).all(axis=0)
            if not np.isclose(np.ptp(ends[1 - axis][:, on_side], axis=0).sum(), size[1 - axis]):
                raise ValueError(
                    f"mesh must fill a rectangle with a corner at the origin, but its {name} does "
                    "not run along the whole of that side"
                )
        if mesh.subdomains and "skin" not in mesh.subdomains:
            raise ValueError(f'mesh must call its skin "skin", but has {list(mesh.subdomains)}')
        return mesh
    if mesh not in MESHES:
        raise ValueError(f"mesh must be one of {MESHES} or a skfem.MeshTri, but it is {mesh!r}")
    with as_file(files("figures_lib.meshes") / f"{mesh}.npz") as path:
        return skfem.MeshTri2.load_npz(path)
