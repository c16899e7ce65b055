import os
import pickle
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import skfem
from numpy.testing import assert_allclose

from figures_lib import Beam
from figures_lib.problems import beam as beam_module

# From an independent solution with 200,000 unknowns, good to about 0.03%.
REFERENCE = {
    (2e4, 5e3): {100: [-0.49951, -0.35670], 50: [-0.23573, -0.15803], 25: [-0.09387, -0.05899]},
    (1e4, 1e4): {100: [-0.62855, -0.45293], 50: [-0.26179, -0.17940]},
}


def solid_mesh(length, height, columns, rows):
    return skfem.MeshTri.init_tensor(
        np.linspace(0, length, columns + 1), np.linspace(0, height, rows + 1)
    )


@pytest.mark.parametrize("moduli", REFERENCE)
def test_reference_sensitivities(moduli):
    table = REFERENCE[moduli]
    assert_allclose(Beam(*moduli).sensitivity(list(table)), list(table.values()), rtol=3e-4)


@pytest.mark.parametrize("poisson", [0, 0.3])
def test_slender_solid_beam_follows_beam_theory(poisson):
    length, modulus = 100, 1e4
    slender = Beam(modulus, modulus, poisson, mesh=solid_mesh(length, 1, 400, 4))
    rigidity = modulus / (1 - poisson**2) / 12
    x = np.array([30.1, 50, 77.7, 100])
    level = x**2 * (6 * length**2 - 4 * length * x + x**2) / 24
    slope = x**2 * (20 * length**3 - 10 * length**2 * x + x**3) / (120 * length)
    assert_allclose(slender.sensitivity(x), -np.c_[level, slope] / rigidity, rtol=3e-3)

    theta = (1, 0)
    where = slender.nodes[slender.triangles]
    inner = (where[..., 0] > 20) & (where[..., 0] < 80)
    bending = (length - where[..., 0]) ** 2 / 2 * (where[..., 1] - 0.5) * 12
    stress = slender.stress(theta)
    tolerance = 1e-3 * bending[inner].max()
    assert_allclose(stress.xx[inner], bending[inner], atol=tolerance)
    # With one bending stress s and zz = ν s, the von Mises stress is |s| √(1 − ν + ν²).
    expected = abs(bending) * np.sqrt(1 - poisson + poisson**2)
    outer = inner & (where[..., 1] == 1)
    assert_allclose(stress.von_mises[outer], expected[outer], atol=tolerance)


def test_slender_sandwich_has_the_rigidity_of_its_layers():
    mesh = solid_mesh(300, 3, 300, 6).with_subdomains({"skin": lambda x: abs(x[1] - 1.5) > 1})
    rigidity = (2e4 * (3**3 - 2**3) + 5e3 * 2**3) / 12
    tip = Beam(poisson=0, mesh=mesh).sensitivity(300)[0, 0]
    assert tip == pytest.approx(-(300**4) / (8 * rigidity), rel=1e-3)


def test_refining_the_mesh_converges_fast():
    x = np.linspace(5, 100, 39)
    *rough, best = (Beam(mesh=name).sensitivity(x) for name in beam_module.MESHES)
    errors = [abs(each / best - 1).max() for each in rough]
    order = -np.polyfit(np.arange(3), np.log2(errors), 1)[0]
    assert order > 2.5
    assert errors[-1] < 3e-4


def test_stresses_balance_the_load(beam):
    # Any cut at x carries the load beyond it, and that shear force integrates to this moment.
    theta = (5, 10)
    corners = beam.nodes[beam.triangles[:, :3]]
    areas = abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / 2
    total_shear = areas @ beam.stress(theta).xy[:, 3:].mean(axis=1)
    assert total_shear == pytest.approx(-(100**2) * (theta[0] / 2 + theta[1] / 3), rel=2e-3)


def test_sensors_between_nodes_agree_with_the_finite_element_field():
    solid = Beam(mesh=solid_mesh(100, 30, 7, 3))
    x = np.r_[0, np.random.default_rng(0).uniform(0, 100, 50), 100]
    field = skfem.Basis(solid.mesh, skfem.ElementTriP2()).interpolator(
        solid.displacement((2, -3))[:, 1]
    )
    assert_allclose(solid.sensitivity(x) @ (2, -3), field(np.array([x, 0 * x])), atol=1e-12)


def test_a_narrow_load_on_a_slender_beam_acts_as_a_point_force():
    slender = Beam(1e4, 1e4, 0, mesh=solid_mesh(100, 1, 200, 3))
    force, place = 0.01, 61.23
    tip = slender.sensitivity(100, knots=[place - force, place, place + force])[0, 1]
    assert tip == pytest.approx(-force * place**2 * (300 - place) / (6 * 1e4 / 12), rel=1e-3)


def test_knots_can_make_a_straight_load_in_a_pickled_copy(beam):
    knots = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 100, 40)), 100]
    field = pickle.loads(pickle.dumps(beam)).sensitivity([30, 100], knots)
    assert_allclose(field @ (5 + knots / 10), beam.sensitivity([30, 100]) @ (5, 10))
    with pytest.raises(ValueError, match="knots must be from 2 to 2000 increasing"):
        beam.sensitivity(50, knots[::-1])


def test_one_factorisation_serves_every_load(monkeypatch):
    calls = []
    factorise = beam_module.splu
    monkeypatch.setattr(beam_module, "splu", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    coarse = Beam(mesh="coarse")
    coarse.sensitivity([10, 20]), coarse.displacement((1, 2)), coarse.stress((3, 4))
    coarse.sensitivity(50, knots=[0, 30, 100])
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["coarse", "medium", "fine", "finest"])
def test_meshes_have_the_stated_geometry(name):
    mesh = Beam(mesh=name).mesh
    areas = skfem.Basis(mesh, skfem.ElementTriP2()).dx.sum(axis=1)
    assert areas[mesh.subdomains["skin"]].sum() == pytest.approx(1000)
    assert areas.sum() == pytest.approx(3000 - 5 * 25 * np.pi, rel=2e-4)


@pytest.mark.slow
def test_the_script_makes_the_mesh_that_is_shipped(beam, tmp_path):
    """It runs in the environment of tests/environments/meshes.yml, which `make test` creates."""
    python = Path(f"{sys.prefix}-meshes", "python.exe" if os.name == "nt" else "bin/python")
    script = shutil.copy(files("figures_lib.meshes") / "make_meshes.py", tmp_path)
    subprocess.run([python, script], check=True)  # writes the meshes beside itself
    remade = Beam(mesh=skfem.MeshTri2.load_npz(tmp_path / "fine.npz"))
    assert_allclose(remade.sensitivity([25, 100]), beam.sensitivity([25, 100]), rtol=5e-5)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([50, 100.5], r"x must be on the beam, from 0 to 100, but x\[1\] is 100.5"),
        (-1, "x must be on the beam"),
        ([np.nan], r"x must be finite, but x\[0\] is nan"),
        ([[1, 2]], r"x must be a list of positions, but has shape \(1, 2\)"),
        (["tip"], "x must be an array of real numbers"),
    ],
)
def test_bad_sensors_are_named(beam, x, message):
    with pytest.raises(ValueError, match=message):
        beam.sensitivity(x)


@pytest.mark.parametrize(
    "arguments",
    [
        {"skin_modulus": 0},
        {"core_modulus": np.nan},
        {"core_modulus": [1, 2]},
        {"poisson": 0.5},
        {"mesh": "tiny"},
        {"mesh": skfem.MeshTri().translated((1, 0))},
        {"mesh": skfem.MeshTri().morphed(lambda p: p[0] + p[1] / 10)},
        {"mesh": skfem.MeshTri().morphed(None, lambda p: p[1] * (1 - p[0] / 2))},
        {"mesh": skfem.MeshTri().with_subdomains({"Skin": lambda p: p[1] > 0.5})},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must"):
        Beam(**arguments)


def test_a_load_has_two_numbers(beam):
    with pytest.raises(ValueError, match=r"theta must have shape \(2,\)"):
        beam.stress([1, 2, 3])


def test_point_loads_add_up_to_the_spread_load(beam):
    edges = np.linspace(0, 100, 401)
    loads = (edges[1:] + edges[:-1]) / 2
    added = beam.influence([30, 100], loads) @ np.c_[np.ones(400), loads / 100] * 0.25
    assert added == pytest.approx(beam.sensitivity([30, 100]), rel=1e-4)


def test_damage_everywhere_is_a_softer_core():
    damaged = Beam(mesh="coarse", damage=lambda x, y: 0.4)
    softer = Beam(core_modulus=3e3, mesh="coarse").sensitivity(100)
    assert damaged.sensitivity(100) == pytest.approx(softer)
    part = Beam(mesh="coarse", damage=lambda x, y: 0.4 * (x < 50)).sensitivity(100)
    assert (softer < part).all() and (part < Beam(mesh="coarse").sensitivity(100)).all()
    with pytest.raises(ValueError, match="damage must be from 0"):
        Beam(mesh="coarse", damage=lambda x, y: x)
