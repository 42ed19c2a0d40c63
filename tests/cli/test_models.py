"""The options that describe a model give what the same calls give in Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import geokern as gk
from geokern import io
from geokern.cli.parser import LIKELIHOODS
from geokern.inference.likelihoods import FAMILIES

KEPT = "--nu 1 --lengthscale 2 --variance 1 --freeze lengthscale --freeze variance"
FIXED = f"{KEPT} --noise-variance 0.1 --freeze noise-variance"
RING = "fit ring.csv towns.csv"


@pytest.fixture
def towns():
    """A ring of 12 towns in shuffled rows, of which two have no outcomes."""
    random, nodes = np.random.default_rng(0), np.arange(12)
    pd.DataFrame({"source": nodes, "target": np.roll(nodes, 1)}).to_csv("ring.csv", index=False)
    table = pd.DataFrame({"node": random.permutation(12), "income": random.normal(size=12)})
    table["zone"], table["people"] = ["town", "none", "=farm"] * 4, random.integers(20, 60, 12)
    table["cases"] = random.binomial(table.people, 0.3) + 1.0
    table["level"], table["flag"] = ["low", "none", "none", "high"] * 3, [0.0, 1, 1, 0] * 3
    table.loc[[2, 7], ["cases", "people", "level", "flag"]] = np.nan
    table.to_csv("towns.csv", index=False)
    return table.set_index("node")


def kept(space):
    return gk.Matern(space, 1, 2, 1).freeze()


def exact(kernel):
    return gk.ExactGP(kernel, 0.1).freeze("noise_variance")


def test_every_likelihood_is_offered_with_its_sizes():
    assert {"gaussian": None} | {name: kind.size for name, kind in FAMILIES.items()} == LIKELIHOODS


@pytest.mark.parametrize(("likelihood", "size"), [("poisson", "exposure"), ("binomial", "trials")])
def test_counts_with_covariates(geokern, towns, likelihood, size):
    options = f"--likelihood {likelihood} --{size} people --covariate Income --covariate zone"
    printed = geokern(f"{RING} --value cases {options} {KEPT} --out p.csv --save m --plot p.html")
    seen, covariates = towns.dropna(), towns[["income", "zone"]]
    model = gk.LaplaceGP(kept(gk.Graph.load("ring.csv")), likelihood)
    x, y, sizes = seen.index.to_numpy(), seen.cases.to_numpy(), seen.people.to_numpy()
    expected = model.fit(x, y, covariates=covariates, **{size: sizes}).predict().to_frame()
    assert_allclose(pd.read_csv("p.csv"), expected, rtol=1e-6)
    assert f"{model.coefficients.estimate['zone[none]']:.5g}" in printed.err
    assert "cases per people" in Path("p.html").read_text(encoding="utf-8")
    about = geokern("info m").out
    assert likelihood in about and "income, zone (known everywhere)" in about
    Path("at.csv").write_text("node,income,zone,n\n3,5,'=farm,100\n")
    geokern(f"predict m --at at.csv --{size} n --out p.csv")
    other = {"covariates": {"income": 5, "zone": "=farm"}}
    assert_allclose(pd.read_csv("p.csv")["mean"], 100 * model.predict([3], **other).mean, 1e-6)
    geokern("sample m --at at.csv --seed 0 --out s.csv")
    assert_allclose(pd.read_csv("s.csv").sample_0, model.sample(1, 0)([3], **other)[0], 1e-5)


@pytest.mark.parametrize(
    ("likelihood", "value", "classes"),
    [("categorical", "level", ["high", "low", "none"]), ("bernoulli", "flag", [0, 1])],
)
def test_classes(geokern, towns, likelihood, value, classes):
    geokern(f"{RING} --value {value} --likelihood {likelihood} {KEPT} --out p.csv")
    seen, model = towns.dropna(), gk.LaplaceGP(kept(gk.Graph.load("ring.csv")), likelihood)
    expected = model.fit(seen.index.to_numpy(), seen[value].tolist()).predict().probabilities
    assert_allclose(pd.read_csv("p.csv")[[f"probability_{c}" for c in classes]], expected, 1e-6)


def test_covariates_that_are_known_only_in_the_table(geokern, refusal, towns):
    towns[:9].to_csv("towns.csv")
    options = f"--value cases --covariate income --covariate zone {FIXED}"
    geokern(f"{RING} {options} --out p.csv --save m --plot p.html")
    seen, names = towns[:9].dropna().reset_index(), ["income", "zone"]
    model = exact(kept(gk.Graph.load("ring.csv"))).fit(
        seen.node, seen.cases, covariates=seen[names]
    )
    expected = model.predict(towns.index[:9].to_numpy(), covariates=towns[names][:9]).to_frame()
    assert_allclose(pd.read_csv("p.csv"), expected)
    assert f"income = {seen.income.mean():.4g}" in Path("p.html").read_text(encoding="utf-8")
    for command in ("predict", "sample"):
        assert "['node', 'income', 'zone']" in refusal(f"{command} m --out p.csv")
    for text, cause in [("node,zone\n1,town", "'income'"), ("node,income,zone\n1,0,sea", "line 2")]:
        Path("at.csv").write_text(text)
        assert cause in refusal("predict m --at at.csv --out p.csv")
        assert cause in refusal(f"{RING} {options} --at at.csv --out p.csv")
    assert "likelihood is gaussian" in refusal("predict m --at at.csv --exposure n --out p.csv")


@pytest.mark.parametrize("unseen", [[], [0], [0, 1, 2]])
def test_covariates_follow_nodes_that_have_several_rows(geokern, towns, unseen):
    table = pd.concat([towns, towns[3:6]])[["income"]].assign(v=np.sin(np.arange(15)))
    table.iloc[unseen, 1] = np.nan
    table.to_csv("towns.csv")
    geokern(f"{RING} --covariate income {FIXED} --out p.csv")
    seen, found = table.dropna().reset_index(), pd.read_csv("p.csv")
    model = exact(kept(gk.Graph.load("ring.csv"))).fit(seen.node, seen.v, covariates=seen.income)
    incomes = {"income": towns.income[found.node].to_numpy()}
    assert set(found.node) == set(range(12))
    assert_allclose(found["mean"], model.predict(found.node.to_numpy(), covariates=incomes).mean)


def test_a_covariate_may_be_another_field(geokern):
    x, _, z = np.loadtxt("ball.xyz").T
    io.write_field("a.gii", {"slope": x, "height": np.where(z > 0.5, np.nan, 3 * x + z)})
    geokern(f"fit ball.ply a.gii --covariate slope {FIXED} --out p.csv")
    fields = io.read_fields("a.gii")
    model = exact(kept(gk.Mesh.load("ball.ply"))).fit(fields.pop("height"), covariates=fields)
    assert_allclose(pd.read_csv("p.csv"), model.predict().to_frame(), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--value cases --exposure people", "likelihood is gaussian"),
        ("--value cases --likelihood poisson --trials people", "--trials does not apply"),
        ("--value cases --likelihood binomial", "needs --trials"),
        ("--value cases --likelihood gamma --noise-variance 1", "--noise-variance does not"),
        ("--value cases --covariate wealth", "--covariate reads the column 'wealth'"),
        ("--value cases --covariate cases", "is the value"),
        ("--value income --covariate level", "line 4, level: '' is missing"),
        ("--value income --likelihood poisson --exposure people", "line 4, people"),
        ("--value cases --time zone", "line 2, zone: 'town' is not a time"),
        ("--value cases --length km", "--length reads the column 'km'"),
    ],
)
def test_options_that_do_not_suit_the_table_are_refused(refusal, towns, options, cause):
    assert cause in refusal(f"{RING} {options} --out p.csv")


def test_the_data_chooses_nu_unless_it_is_given_and_frozen_values_stay(geokern):
    ball = "fit ball.ply heights.csv --save m"
    geokern(ball)
    assert gk.load("m").kernel.nu == 2
    geokern(f"{ball} --nu 1 --lengthscale 0.7 --freeze lengthscale --variance 9")
    kernel = gk.load("m").kernel
    assert (kernel.nu, kernel.lengthscale) == pytest.approx((1, 0.7)) and kernel.variance < 1
    geokern(f"{ball} --variance 9 --freeze variance --noise-variance 0.3 --freeze noise-variance")
    model = gk.load("m")
    assert (model.kernel.variance, model.noise_variance) == pytest.approx((9, 0.3))


def test_roads_with_lengths(geokern, refusal):
    Path("roads.csv").write_text("From;To;km\nquay;7;2\n7;8;5\n7;8;7,5\n")
    Path("places.csv").write_text("node,x,y\nquay,0,0\n7,2,0\n8,5,4\n")
    Path("seen.csv").write_text("edge,fraction,speed\n0,0.5,3\n2,0.25,4\n1,1,6\n")
    Path("at.csv").write_text("x,y\n0.5,0.01\n")
    command = f"fit roads.csv seen.csv --length km {FIXED.replace('nu 1', 'nu 1.5')} --out p.csv"
    geokern(f"{command} --positions places.csv --save m")
    roads = gk.MetricGraph({"source": [0, 1, 1], "target": [1, 2, 2], "length": [2, 5, 7.5]})
    model = exact(gk.Matern(roads, 1.5, 2, 1).freeze())
    model.fit(roads.at([0, 2, 1], [0.5, 0.25, 1]), [3, 4, 6])
    found = pd.read_csv("p.csv", index_col="node")["mean"]
    assert_allclose(found[["quay", "7", "8"]], model.predict().mean, 1e-6)
    geokern("predict m --at at.csv --out p.csv")
    assert_allclose(pd.read_csv("p.csv"), model.predict([[0, 0.25]]).to_frame(), 1e-6)
    assert "--positions" in refusal(f"{command} --at at.csv")
    assert "14.5" in geokern("info roads.csv --length km").out


@pytest.mark.parametrize("header", ["x,y,z", "Lon,Lat,z"])
def test_a_bare_table_is_kriged_as_in_the_plane(geokern, header):
    """At 60° north, a degree of longitude is half as long, and these straddle the date line."""
    random = np.random.default_rng(0)
    km, values = random.uniform(-3, 3, (9, 2)), random.normal(size=9)
    given = km if "x" in header else (km / [55.597, 111.195] + [360, 240]) % 360 - 180
    np.savetxt("wells.csv", np.c_[given, values], delimiter=",", header=header, comments="")
    geokern(f"fit wells.csv {FIXED} --mean zero --out map.csv --save m")
    geokern("predict m --at wells.csv --out p.csv")
    scaled = (2**0.5 / 2 * np.linalg.norm(km[:, None] - km, axis=2)).clip(1e-9)
    prior = scaled * special.k1(scaled)
    expected = prior @ np.linalg.solve(prior + 0.1 * np.eye(9), values)
    assert_allclose(pd.read_csv("p.csv")["mean"], expected, atol=0.02)
    whole = pd.read_csv("map.csv")
    assert list(whole) == [*header.lower().split(",")[:2], "mean", "std", "total_std"]
    assert len(whole) > 5000 and np.ptp(whole.iloc[:, 1]) < 1.2 * np.ptp(given[:, 1])


def test_results_on_a_whole_globe_have_longitudes_and_latitudes(geokern):
    model = exact(kept(gk.Mesh.sphere(edge=0.5))).fit([[0.0, 80], [100, -30]], [1, 2], False)
    model.save("m")
    geokern("predict m --out p.csv")
    table = pd.read_csv("p.csv")
    assert_allclose(table["mean"], model.predict(table[["lon", "lat"]]).mean, 1e-6)


def test_sensors_in_a_wide_or_a_long_table(geokern, refusal, towns):
    wide = "When,3,0,11\n2024-03-01 14:00,1,2,\n2024-03-01 12:00,,2.5,3\n2024-03-01 13:00,,,\n"
    Path("wide.csv").write_text(wide + "2024-03-01 15:00,2,3,5\n")
    x, y = gk.from_wide(pd.read_csv("wide.csv"), time="When")
    Path("wide.csv").write_text(wide + "20240301150000,2,3,5\n")
    x["node"] = x.node.astype(int)
    x.assign(When=x.When + "+02:00", value=y).to_csv("long.csv", index=False)
    geokern(f"fit ring.csv wide.csv --time when {FIXED} --out p.csv --save m --plot p.html")
    geokern(f"fit ring.csv long.csv --time when {FIXED} --at long.csv --out q.csv")
    in_time = gk.Matern(gk.Time(), variance=1).freeze("variance").on("When")
    model = exact(kept(gk.Graph.load("ring.csv")).on("node") * in_time).fit(x, y)
    found = pd.read_csv("p.csv")
    assert found.node.tolist() == [3, 0, 11] * 4 and found.When.is_monotonic_increasing
    assert_allclose(found["mean"], model.predict(found[["node", "When"]]).mean, 1e-4)
    assert_allclose(pd.read_csv("q.csv")["mean"], model.predict(x).mean, 1e-4)
    geokern("predict m --at p.csv --out again.csv")
    assert_allclose(pd.read_csv("again.csv")["std"], found["std"], 1e-6)
    assert "['node', 'When']" in refusal("predict m --out p.csv")
    assert "UTC offset" in refusal("predict m --at long.csv --out p.csv")
    Path("wide.csv").write_text(wide.replace("11", "remark"))
    assert "no node 'remark'" in refusal("fit ring.csv wide.csv --time when --out p.csv")
    Path("wide.csv").write_text(wide.replace("When,3", "When,"))
    assert "column 2 has values" in refusal("fit ring.csv wide.csv --time when --out p.csv")


def test_a_table_of_stations_places_the_sensors(geokern, refusal):
    Path("stations.csv").write_text("id,x,y\nmill,0,0\nquay,3,1\nford,1,2\n")
    wide = "time,quay,mill\n2024-03-01,1,2\n2024-03-02,,2.5\n2024-03-03,4,3\n"
    Path("wide.csv").write_text(wide)
    geokern(f"fit stations.csv wide.csv --time time {FIXED} --out p.csv --plot p.html")
    found = pd.read_csv("p.csv")
    assert found[["node", "x", "y"]].to_numpy().tolist() == [["quay", 3, 1], ["mill", 0, 0]] * 3
    assert_allclose(found["mean"][[0, 1, 3, 4, 5]], [1, 2, 2.5, 4, 3], atol=0.4)
    assert "Over time at x = 3, y = 1" in Path("p.html").read_text()
    Path("wide.csv").write_text(wide.replace("quay", "pier"))
    assert "sensor 'pier'" in refusal("fit stations.csv wide.csv --time time --out p.csv")
