from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geokern as gk


def test_a_saved_model_predicts_alone_and_at_listed_nodes(geokern):
    Path("at.csv").write_text("node\n17\n3\n17\n")
    geokern("fit edges.csv observations.csv --out fit.csv --save model")
    geokern("fit edges.csv observations.csv --out fit_at.csv --at at.csv")
    Path("edges.csv").unlink()
    geokern("predict model --out all.csv")
    geokern("predict model --out some.csv --at at.csv")
    whole = pd.read_csv("fit.csv")
    np.testing.assert_allclose(pd.read_csv("all.csv"), whole, rtol=1e-9)
    for name in ("some.csv", "fit_at.csv"):
        np.testing.assert_allclose(pd.read_csv(name), whole.loc[[17, 3, 17]], rtol=1e-9)


def test_predictions_at_positions_keep_them(geokern):
    Path("at.csv").write_text("z,y,x\n0.8,0.6,0\n")
    geokern("fit ball.ply heights.csv --at at.csv --out p.csv")
    (row,) = pd.read_csv("p.csv").to_dict("records")
    assert [row[name] for name in ("x", "y", "z", "mean")] == pytest.approx(
        [0, 0.6, 0.8, 0.8], abs=0.1
    )


def test_samples_follow_the_posterior_and_the_seed(geokern):
    geokern("fit ball.ply heights.csv --out p.csv --save model")
    for name, options in (("a", "--seed 1"), ("b", "--seed 1 --at heights.csv"), ("c", "--seed 2")):
        geokern(f"sample model --num 400 --out {name}.csv {options}")
    fit, a, b, c = (pd.read_csv(f"{name}.csv", index_col="vertex") for name in "pabc")
    assert list(a) == [f"sample_{i}" for i in range(400)] and not np.allclose(a, c)
    np.testing.assert_allclose(b, a.loc[b.index], atol=1e-9)
    assert (abs(a.mean(axis=1) - fit["mean"]) < 0.25 * fit["std"]).all()
    np.testing.assert_allclose(a.std(axis=1), fit["std"], rtol=0.2)


def test_a_space_gives_prior_samples(geokern):
    geokern("sample edges.csv --variance 9 --lengthscale 1 --num 200 --seed 0 --out s.csv")
    assert (pd.read_csv("s.csv", index_col="node") ** 2).mean(axis=None) == pytest.approx(9, 0.05)


def test_several_signals_get_a_column_each(geokern):
    model = gk.ExactGP(gk.Matern(gk.Mesh.load("ball.ply"))).fit([0, 5, 9], np.eye(3)[:, :2], False)
    model.save("model")
    geokern("sample model --num 3 --seed 0 --out s.csv")
    geokern("predict model --out p.csv")
    np.testing.assert_allclose(pd.read_csv("s.csv").sample_2_1, model.sample(3, 0)()[2, :, 1])
    np.testing.assert_allclose(pd.read_csv("p.csv").mean_1, model.predict().mean[:, 1])


def test_what_a_table_cannot_ask_of_a_model_is_refused(geokern, refusal):
    gk.ExactGP(gk.Matern(gk.Euclidean(1))).save("unfitted")
    gk.ExactGP(gk.Matern(gk.Euclidean(1))).fit([0, 1], [1, 2], False).save("line")
    gk.ExactGP(gk.Matern(gk.Graph(1 - np.eye(2), nodes=[1, "1"]))).fit([1], [1], False).save(
        "twins"
    )
    Path("cut").write_bytes(Path("line").read_bytes()[:-1])
    assert "before it was fitted" in refusal("predict unfitted --out p.csv")
    assert "--at is needed" in refusal("predict line --out p.csv")
    assert "reads the column 'x'" in refusal("predict line --at heights.csv --out p.csv")
    assert "tell apart" in refusal("predict twins --at observations.csv --out p.csv")
    assert "--nu does not apply" in refusal("sample twins --nu 2 --out p.csv")
    assert "not saved by geokern" in refusal("predict ball.ply --out p.csv")
    for command in ("predict cut --out p.csv", "sample cut --out p.csv", "info cut"):
        assert "cut off" in refusal(command)


@pytest.mark.parametrize("names", [("stop", "Hour", "corner"), (2, 0, -1)])
def test_a_model_on_columns_reads_them_from_a_table(geokern, refusal, names):
    stops = gk.Graph(1 - np.eye(3), nodes=["007", "7", "NA"])
    parts = gk.Matern(stops), gk.Heat(gk.Euclidean(1)), gk.Matern(gk.Mesh.load("ball.ply"))
    graph, time, mesh = (part.on(name) for part, name in zip(parts, names, strict=True))
    x = {"Hour": [0.5, 2, 1], "remark": [0, 0, 0], "stop": ["007", "NA", "7"], "corner": [3, 0, 9]}
    model = gk.ExactGP(2 * graph * time + mesh + gk.Constant()).fit(x, [1, 5, 2], False)
    model.save("model")
    Path("at.csv").write_text("hour;remark;stop;corner\n0,5;;007;3\n2;late;NA;0\n1;;7;9\n")
    geokern("predict model --at at.csv --out p.csv")
    geokern("sample model --at at.csv --seed 0 --out s.csv")
    header, first, *_ = Path("p.csv").read_text().splitlines()
    assert header == "{},{},{},mean,std,total_std".format(*names) and first[:10] == "007,0.5,3,"
    np.testing.assert_allclose(pd.read_csv("p.csv")["mean"], model.predict(x).mean)
    np.testing.assert_allclose(pd.read_csv("s.csv").sample_0, model.sample(1, 0)(x)[0])
    assert str(list(names)) in refusal("predict model --out p.csv")
    for row, cause in [("1,,07,3", "no node '07'"), (",,7,3", "line 2"), ("1,,7,162", "162")]:
        Path("at.csv").write_text(f"hour,remark,stop,corner\n{row}\n")
        line = refusal("predict model --at at.csv --out p.csv")
        assert "at.csv" in line and cause in line


@pytest.mark.parametrize("names", [["x"], ["x", "y"], ["x", "y", "z"], ["x0", "x1", "x2", "x3"]])
def test_a_euclidean_model_reads_the_coordinates_that_it_writes(geokern, names):
    x = np.random.default_rng(0).random((5, len(names)))
    model = gk.ExactGP(gk.Matern(gk.Euclidean(len(names)))).fit(x, np.arange(5), False)
    model.save("model")
    pd.DataFrame(x, columns=names).iloc[:, ::-1].to_csv("at.csv")
    geokern("predict model --at at.csv --out p.csv")
    table = pd.read_csv("p.csv")
    np.testing.assert_allclose(table[[*names, "mean"]], np.column_stack([x, model.predict(x).mean]))


def test_a_classifier_writes_its_labels_and_probabilities(geokern):
    mesh = gk.Mesh.load("ball.ply")
    sides = np.where(mesh.vertices[:, 2] > 0.01, "north", "=south")
    model = gk.VariationalGP(gk.Matern(mesh), inducing=20, likelihood="bernoulli")
    model.fit(np.arange(162), sides.tolist(), optimize=False).save("model")
    geokern("predict model --out p.csv")
    geokern("predict model --out p.ply")
    table, far = pd.read_csv("p.csv"), abs(mesh.vertices[:, 2]) > 0.5
    assert table.label[far].tolist() == [side.replace("=", "'=") for side in sides[far]]
    np.testing.assert_allclose(table.probability_north, model.predict().probabilities[:, 1])
    assert b"property double probability_north" in Path("p.ply").read_bytes()
