"""Coordinates, stacks, time, trajectories and statistics."""

import json

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import shardfeed
from harness import assert_same, error_line, write

pytestmark = pytest.mark.filterwarnings("ignore")


def weather(rng, times):
    surface, upper = ("time", "lat", "lon"), ("time", "level", "lat", "lon")
    variables = {
        "t2m": (surface, 280 + 9 * rng.standard_normal((len(times), 5, 6), "float32")),
        "z": (upper, rng.random((len(times), 4, 5, 6), "float32") * np.float32([1, 10, 100, 1000])[:, None, None]),
    }
    coordinates = {"time": times, "level": [50, 500, 850, 1000], "lat": np.float32([0.4, 0.3, 0.2, 0.1, 0])}
    return xr.Dataset(variables, {**coordinates, "lon": list("abcdef")})


@pytest.fixture(params=["nc", "zarr"])
def years(lab, rng, request):
    """A file for each year, of monthly values. 2002 is missing, and so is June 2004."""
    times = pd.date_range("2000", "2004-12", freq="MS").drop("2004-06-01")
    data = weather(rng, times[times.year != 2002])
    for year, part in data.groupby("time.year"):
        path = lab.folder / "years" / f"{year}.{request.param}"
        path.parent.mkdir(exist_ok=True)
        if request.param == "nc":
            part.to_netcdf(path, encoding={"z": {"chunksizes": (5, 3, 2, 6), "zlib": True}})
        else:
            part.to_zarr(path, encoding={"z": {"chunks": (5, 3, 2, 6)}})
    return data


def serve(lab, settings):
    return lab.serve(config=f'[dataset.default]\nfiles = "years"\n{settings}')


def refusal(lab, settings):
    return lab.refusal(config=f'[dataset.default]\nfiles = "years"\n{settings}')


def stats(daemon, field, **options):
    result = daemon.command("stats", "default", field, json=True, **options)
    assert result.returncode == 0, result.stderr
    return pd.DataFrame(json.loads(result.stdout)["channels"])


def test_coordinates_select_as_in_xarray(lab, years):
    daemon = serve(
        lab,
        """
        select.level = [850, 50]
        select.lat = { from = 0.1, to = 0.3 }
        select.lon = ["f", "b", "c"]
        select.time = { from = 2001-03-01, to = "2004-02" }
        """,
    )
    expected = years.sel(level=[850, 50], lon=["f", "b", "c"], time=slice("2001-03-01", "2004-02")).isel(lat=[1, 2, 3])
    for batch in daemon.pull(batch_size=7):
        assert_same(batch["z"], expected.z[batch.ids])
        assert_same(batch["t2m"], expected.t2m[batch.ids])
    batch = daemon.everything(slice="z=1,::2,[2,0]")
    assert_same(batch["z"], expected.z[:, 1, ::2, [2, 0]])
    assert len(batch["time"]) == 24
    assert daemon.everything(slice="z=0:0")["z"].shape == (24, 0, 3, 3)


def test_a_field_that_is_taken_whole_is_selected_too(lab, years):
    batch = serve(lab, "select.level = [1000, 50, 500]\nfields.z = {}\nfields.level.per_object = true").everything()
    assert batch["level"].tolist() == [[1000, 50, 500]] * 47


def test_a_dimension_may_be_defined_in_any_group_above(lab):
    (lab.folder / "years").mkdir()
    with netCDF4.Dataset(lab.folder / "years" / "a.nc", "w") as file:
        file.createDimension("row", 2)
        file.createGroup("a").createDimension("z", 2)
        file["a"].createVariable("z", "i4", ("z",))[:] = [10, 20]
        file["a"].createGroup("b").createVariable("v", "i4", ("row", "z"))[:] = [[1, 2], [3, 4]]
    assert serve(lab, "select.z = 20\nfields.v = 'a/b/v'").everything()["v"].tolist() == [[2], [4]]


def test_a_period_goes_by_unpacked_times(lab, rng):
    (lab.folder / "years").mkdir()
    packing = {"dtype": "int16", "scale_factor": 0.5, "units": "days since 2000-01-01"}
    weather(rng, pd.date_range("2000", periods=4)).to_netcdf(lab.folder / "years" / "a.nc", encoding={"time": packing})
    assert serve(lab, "time = 'time'\nsubsets.late.period.from = '2000-01-03'").everything(subset="late").ids == [2, 3]


def test_named_dimensions_tell_what_equal_sizes_do_not(lab, rng):
    u = rng.random((3, 3, 3, 3))
    variables = {
        "u": (("run", "time", "y", "k"), u),
        "p": (("run", "time", "y"), u[..., 0]),
        "w": (("run", "k"), u[:, 0, 0]),
    }
    (lab.folder / "years").mkdir()
    xr.Dataset(variables, {"run": [70, 80, 90], "time": [1, 2, 3]}).to_netcdf(lab.folder / "years" / "a.nc")
    batch = serve(lab, "window = { length = 3, axis = 1 }").everything()
    assert (batch["run"].tolist(), batch["time"].tolist()) == ([70, 80, 90], [[1, 2, 3]] * 3)
    assert_same(batch["w"], u[:, 0, 0])
    stack = serve(lab, "window = { length = 3, axis = 1 }\nfields.x.stack = ['u', 'p']").everything()["x"]
    assert_same(stack[:, :, :3], u.swapaxes(2, 3))


def test_a_selection_that_makes_no_sense_is_refused(lab, years):
    for settings, cause in [
        ("select.levle = 500", "choose from 'lat', 'level', 'lon' and 'time'"),
        ("select.level = 501", "it has no 501"),
        ("select.level = 'high'", "write a number"),
        ("select.level = { from = 1, to = 2 }", "widen"),
        ("select.time = { from = 2001 }", "write a date in quotes"),
        ("select.time = { from = '2001-02-30' }", "is no date"),
        ("select.time = ['2001-01', '2001-03']", "not consecutive"),
        ("select.lon = { from = 'a' }", "no range"),
        ("select.level = []", "empty"),
    ]:
        assert cause in refusal(lab, settings)


def test_a_state_does_not_resume_on_other_dates(lab, years):
    state = serve(lab, "select.time = { from = '2000-01', to = '2000-06' }").pull(batch_size=2)[0].state
    other = serve(lab, "select.time = { from = '2000-07', to = '2000-12' }")
    assert "other data" in other.refusal(batch_size=2, resume=state)


@pytest.mark.parametrize(
    "window", [{"length": 4}, {"length": 3, "step": 2, "stride": 2}, {"length": 3, "pad_after": 2}]
)
def test_a_window_never_bridges_a_gap(lab, years, window):
    settings = "".join(f"window.{key} = {value}\n" for key, value in window.items())
    daemon = serve(lab, f"time = 'time'\nwindow.across_files = true\n{settings}")
    rows = []
    for first, end in [(0, 24), (24, 41), (41, 47)]:
        offsets = np.arange(window["length"]) * window.get("step", 1)
        starts = range(first, end + window.get("pad_after", 0) - offsets[-1], window.get("stride", 1))
        rows += [np.minimum(start + offsets, end - 1) for start in starts]
    batches = daemon.pull(batch_size=5)
    assert sum(batch.valid for batch in batches) == len(rows)
    for batch in batches:
        assert_same(batch["t2m"], years.t2m.values[np.array(rows)[batch.ids]])


def test_a_step_back_is_a_gap_and_the_longest_step_can_be_set(lab):
    write(lab.folder / "years" / "a.h5", t=[0.0, 1.1, 2, 3.2, 6, 7, 0, 1, 1, np.nan, 2, 3])
    starts = serve(lab, "time = 't'\nwindow.length = 2").everything()["t"][:, 0]
    assert starts.tolist() == [0, 1.1, 2, 6, 0, 2]
    starts = serve(lab, "time = 't'\nmax_time_step = 3").everything(window="length=5")["t"][:, 0]
    assert starts.tolist() == [0, 1.1]
    assert "no field 'time'" in refusal(lab, "time = 'time'")


SPLIT = """
    time = "time"
    window = { length = 2, across_files = true }
    select.level = [850, 500]
    fields.x = { stack = ["t2m", "z"] }
    fields.time = {}
    subsets.train = { period = { to = "2003-06" } }
    subsets.valid = { period = ["2004"] }
    """


def stacked(data):
    return np.concatenate([data.t2m.values[:, None], data.z.sel(level=[850, 500])], axis=1)


def test_a_stack_is_normalised_by_the_statistics_of_a_period(lab, years):
    daemon = serve(lab, SPLIT)
    x, train = stacked(years), stacked(years.sel(time=slice(None, "2003-06"))).astype("float64")
    table = stats(daemon, "x", subset="train")
    assert table["name"].tolist() == ["t2m", "z_850", "z_500"]
    assert set(table["count"]) == {str(30 * 30)}
    for name, measure in {"mean": np.mean, "deviation": np.std, "minimum": np.min, "maximum": np.max}.items():
        np.testing.assert_allclose(table[name], measure(train, axis=(0, 2, 3)), rtol=1e-12)
    assert "z_850" in daemon.command("stats", "default", "x").stdout

    assert len(daemon.everything(subset="train").ids) == 23 + 5
    starts = np.array([36, 37, 38, 39, 41, 42, 43, 44, 45])
    windows = x[starts[:, None] + [0, 1]]
    assert_same(daemon.everything(subset="valid")["x"], windows)
    expected = (windows - train.mean(axis=(0, 2, 3), keepdims=True)) / train.std(axis=(0, 2, 3), keepdims=True)
    for text, index in [
        ("", ()),
        ("1,[2,0],::2", (1, [2, 0], slice(None, None, 2))),
        (":,1,2,3", (slice(None), 1, 2, 3)),
    ]:
        served = daemon.everything(subset="valid", normalize="x=train", slice=f"x={text}" if text else None)["x"]
        assert served.dtype == "float32"
        np.testing.assert_allclose(served, expected[(slice(None), *index)], atol=1e-6)


def test_statistics_are_computed_once(lab, rng):
    write(lab.folder / "years" / "a.h5", {"compression": "gzip", "chunks": (10, 3)}, x=rng.random((100, 3)))
    first = stats(serve(lab, ""), "x")
    path = lab.folder / "years" / "a.h5"
    tables = {each: each.stat().st_ino for each in lab.cache.glob("*.*") if each.suffix != ".manifest"}
    assert stats(serve(lab, ""), "x").equals(first)
    assert {each: each.stat().st_ino for each in lab.cache.glob("*.*") if each.suffix != ".manifest"} == tables
    write(path, x=np.full((100, 3), 2.0))
    assert stats(serve(lab, ""), "x")["mean"].tolist() == [2, 2, 2]


def test_statistics_are_of_unpacked_values_along_any_axis(lab, rng):
    parts = rng.integers(-5, 50, (2, 70_000, 2, 3), "int16")
    parts[:, :, :, 2] = 0
    for number, part in enumerate(parts):
        with h5py.File(write(lab.folder / "years" / f"{number}.h5", x=part, name=["a"] * len(part)), "a") as file:
            file["x"].attrs.update(scale_factor=number + 1.0, _FillValue=-1)
    values = np.concatenate([np.where(part == -1, np.nan, part * (number + 1.0)) for number, part in enumerate(parts)])
    daemon = serve(lab, "fields.x.channel_axis = -1\nfields.name = {}\nsubsets.some.fraction = 0.5")
    batch = daemon.everything(subset="some", normalize="x=some", fields="x")
    mean, deviation = np.nanmean(values[batch.ids], axis=(0, 1)), np.nanstd(values[batch.ids], axis=(0, 1))
    np.testing.assert_allclose(stats(daemon, "x", subset="some")["deviation"], deviation)
    np.testing.assert_allclose(batch["x"], (values[batch.ids] - mean) / np.where(deviation, deviation, 1), atol=1e-6)
    assert "numbers" in error_line(daemon.command("stats", "default", "name"))
    assert "no subset 'none'" in daemon.refusal(normalize="x=none")
    assert "channel_axis" in refusal(lab, "fields.x.channel_axis = 2")


def test_a_stack_unpacks_its_parts_and_checks_their_grids(lab, rng):
    data = weather(rng, pd.date_range("2000", periods=3)).isel(lon=slice(5))
    data["turned"] = data.t2m.transpose("time", "lon", "lat")
    (lab.folder / "years").mkdir()
    packing = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    data.to_netcdf(lab.folder / "years" / "a.nc", encoding={"t2m": packing})
    read = xr.open_dataset(lab.folder / "years" / "a.nc")
    served = serve(lab, "fields.x.stack = ['z', 't2m']").everything()["x"]
    assert_same(served, np.concatenate([read.z, read.t2m.values[:, None]], axis=1).astype("float32"))
    assert "has the dimensions 'lon' and 'lat'" in refusal(lab, "fields.x.stack = ['t2m', 'turned']")
    assert "is not channels" in refusal(lab, "fields.x.stack = ['z', 'time']")


@pytest.mark.parametrize("options", [{}, {"chunks": True, "compression": "gzip"}], ids=["contiguous", "chunked"])
def test_windows_run_along_the_second_axis_of_each_trajectory(lab, rng, options):
    files = []
    for number, (count, steps) in enumerate([(3, 6), (0, 4), (2, 9)]):
        arrays = {"p": rng.random((count, steps, 4, 5)), "v": rng.random((count, steps, 4, 5, 2))}
        arrays |= {"t": np.arange(steps) / 2, "mass": rng.random(count), "grid": rng.random((count, 3))}
        write(lab.folder / "years" / f"{number}.h5", options if count else {}, **arrays)
        files.append(arrays)
    daemon = serve(
        lab,
        """
        window = { length = 3, axis = 1 }
        time = "t"
        fields.t = {}
        fields.x.stack = ["p", "v"]
        fields.last = { path = "v", offset = 2 }
        fields.mass.per_object = true
        fields.grid.per_object = true
        """,
    )
    samples = [
        (each, run, step) for each in files for run in range(len(each["p"])) for step in range(len(each["t"]) - 2)
    ]
    (batch,) = daemon.pull(batch_size=1000, slice="last=0,1:3", sources=True)
    assert sorted(batch.ids) == list(range(len(samples)))
    for i, (arrays, run, step) in enumerate(samples[each] for each in batch.ids):
        p, v = (arrays[name][run, step : step + 3] for name in "pv")
        assert_same(batch["x"][i], np.concatenate([p[:, None], np.moveaxis(v, -1, 1)], axis=1))
        assert_same(batch["last"][i], v[2, 1:3])
        assert_same(batch["t"][i], arrays["t"][step : step + 3])
        assert_same(batch["grid"][i], arrays["grid"][run])
        assert (batch["mass"][i], batch["source_object"][i], batch["source_row"][i]) == (
            arrays["mass"][run],
            b"%d" % run,
            step,
        )
    settings = "window = { length = 3, axis = 1 }\nfields.p = {}\nfields.t.per_object = true"
    assert "does not count the trajectories" in refusal(lab, settings)


def test_trajectories_in_a_numpy_file(lab):
    values = np.arange(24).reshape(2, 4, 3)
    np.save(lab.folder / "a.npy", values)
    daemon = lab.serve(config='dataset.default = { files = "a.npy", window = { length = 4, axis = 1 } }')
    assert_same(daemon.everything()["data"], values)


def test_python_names_the_fields_to_normalise_and_their_subsets(lab, rng):
    x = rng.random((40, 3))
    write(lab.folder / "years" / "a.h5", x=x, first=np.arange(40) < 10)
    address = serve(lab, "fields = ['x']\nsubsets.train.list = 'first'").address
    for normalize, reference in [(["x"], x), ({"x": "train"}, x[:10])]:
        with shardfeed.Loader(server=address, batch_size=40, shuffle=False, normalize=normalize) as loader:
            (batch,) = loader
            np.testing.assert_allclose(batch["x"], (x - reference.mean(axis=0)) / reference.std(axis=0), atol=1e-6)
