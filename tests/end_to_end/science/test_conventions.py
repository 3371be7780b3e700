"""Files as pandas, xarray, netCDF4, AnnData, hdf5storage and pynwb write them, against what those libraries read."""

import datetime

import anndata
import h5py
import hdf5storage
import netCDF4
import numpy as np
import pandas as pd
import pynwb
import pytest
import scipy
import xarray as xr

from harness import assert_same, write

pytestmark = pytest.mark.filterwarnings("ignore")
XARRAY_FORMS = ["nc", "zarr2", "zarr3"]


def attributes(daemon, name):
    field = next(each for each in daemon.dataset()["schema"]["fields"] if each["name"] == name)
    return {each["name"]: each.get("strings") for each in field.get("attributes", [])}


def both_ways(lab, *paths):
    """Daemons with no configuration, and with the one that `inspect` writes."""
    return lab.serve(*paths), lab.serve(config=lab.inspect(*paths))


def assert_refused_unless_mixed(lab, paths, field, cause):
    error = lab.refusal(*paths, fields=field)
    assert cause in error
    assert "mixed_labels = true" in error
    config = f"[dataset.default]\nfiles = {[str(path) for path in paths]}\n"
    assert lab.serve(config=f'{config}fields.v = {{ path = "{field}", mixed_labels = true }}').pull()


def save(dataset, folder, name, form, **options):
    path = folder / f"{name}.{form[:4]}"
    if form == "nc":
        dataset.to_netcdf(path, **options)
    else:
        dataset.to_zarr(path, zarr_format=int(form[-1]), **options)
    return path


def grid(rng, start="2020-01-01", step="6h", size=3):
    """Its dimensions have one size, so that only their names tell them apart."""
    return xr.Dataset(
        {
            "t": (("time", "lat", "lon"), rng.random((size, size, size)), {"units": "K"}),
            "land": (("lat", "lon"), rng.random((size, size))),
            "time_bnds": (("time", "ends"), np.stack([pd.date_range(start, periods=size, freq=step)] * 2, axis=1)),
        },
        {
            "time": ("time", pd.date_range(start, periods=size, freq=step), {"bounds": "time_bnds"}),
            "lat": np.arange(size) / 10,
            "lon": np.arange(size) + 0.0,
        },
    )


@pytest.mark.parametrize("form", XARRAY_FORMS)
def test_xarrays_variables_along_time_are_the_fields_and_times_have_one_origin(lab, rng, form):
    months = [grid(rng), grid(rng, "2020-02-01", "1D"), grid(rng, "2021-03-01 00:30", "30min")]
    months[1]["lat"] = months[1]["lat"].astype("float32")
    origins = ["hours since 2020-01-01", "days since 2020-02-01 00:00:00", "minutes since 2021-3-1T1:30:00+01:00"]
    paths = [
        save(month, lab.folder, number, form, encoding={"time": {"units": origins[number]}})
        for number, month in enumerate(months)
    ]
    hours = (np.concatenate([month.time for month in months]) - np.datetime64("2020")) / np.timedelta64(1, "h")
    for daemon in both_ways(lab, *paths):
        batch = daemon.everything()
        assert list(batch) == ["t", "time", "time_bnds"]
        assert_same(batch["t"], np.concatenate([month.t for month in months]))
        np.testing.assert_allclose(batch["time"], hours, rtol=1e-14)
        np.testing.assert_allclose(batch["time_bnds"][:, 1], hours, rtol=1e-14)
        assert attributes(daemon, "time")["units"][0].startswith("hours since 2020-01-01")
        assert daemon.everything(where="time > 740").ids == list(range(3, 9))


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"])
def test_times_are_converted_as_cftime_does(lab, rng, calendar):
    dates = []
    for number in range(8):
        unit = rng.choice(["days", "hours", "minutes", "seconds"])
        origin = f"{rng.integers(1, 2100)}-{rng.integers(1, 13)}-{rng.integers(15, 29)} {rng.integers(24)}:00:0.0"
        units = f"{unit} since {origin}" if number else "days since 1850-01-01"
        with netCDF4.Dataset(lab.folder / f"{number}.nc", "w") as file:
            file.createDimension("time", None)
            time = file.createVariable("time", "i4", ("time",))
            time.setncatts({"units": units, "calendar": calendar})
            time[:] = rng.integers(0, 5000, 2)
            dates += list(netCDF4.num2date(time[:], units, calendar))
    served = lab.serve(lab.folder / "*.nc").everything()["time"]
    np.testing.assert_allclose(served, netCDF4.date2num(dates, "days since 1850-01-01", calendar), rtol=0, atol=1e-8)


CHANGES = {
    "units": ("t", lambda data: data.assign(t=data.t.assign_attrs(units="degC")), "'degC'"),
    "order": ("t", lambda data: data.transpose("time", "lon", "lat", "ends"), "place of the dimension"),
    "renamed": ("t", lambda data: data.rename(time="when").transpose("lat", "when", ...), "place of the dimension"),
    "coordinate units": ("t", lambda data: data.assign_coords(lon=data.lon.assign_attrs(units="rad")), "'rad'"),
    "no dates": ("time", lambda data: data.drop_vars("time_bnds").assign_coords(time=[1, 2, 3]), "no dates"),
    "coordinates": ("t", lambda data: data.isel(lat=slice(None, None, -1)), "'lat' differs"),
    "flags": ("t", lambda data: data.assign(t=data.t.assign_attrs(flag_meanings="b a")), "flag_meanings"),
    "calendar": ("time", lambda data: data.drop_vars("time_bnds").convert_calendar("noleap"), "'noleap'"),
}


@pytest.mark.parametrize("form", ["nc", "zarr3"])
@pytest.mark.parametrize("change", CHANGES)
def test_xarrays_files_that_mean_different_things_are_refused(lab, rng, form, change):
    field, changed, cause = CHANGES[change]
    data = grid(rng)
    data.t.attrs["flag_meanings"], data.lon.attrs["units"] = "a b", "degrees"
    paths = [save(each, lab.folder, number, form) for number, each in enumerate([data, data, changed(data)])]
    assert_refused_unless_mixed(lab, paths, field, cause)


@pytest.mark.parametrize("form", XARRAY_FORMS)
def test_packed_values_are_xarrays(lab, rng, form):
    parts = [grid(rng), grid(rng, "2021")]
    parts[1].t[0, 0, 0] = np.nan
    paths = []
    for number, part in enumerate(parts):
        packing = {"dtype": "int16", "scale_factor": 0.01 / (number + 1), "add_offset": 0.5, "_FillValue": -9999}
        paths.append(save(part, lab.folder, number, form, encoding={"t": packing}))
    assert "--unpack t" in lab.serve(*paths).refusal()
    expected = np.concatenate([xr.open_dataset(path, engine=None if form == "nc" else "zarr").t for path in paths])
    np.testing.assert_allclose(lab.serve(config=lab.inspect(*paths)).everything()["t"], expected)


@pytest.mark.parametrize("kind", ["i2", "u2", "i4", "u4", "i8", "f4", "f8"])
def test_what_netcdf4_masks_is_nan_on_request(lab, rng, kind):
    settings = {
        "plain": {},
        "ranged": {"valid_range": np.array([10, 80], kind)},
        "least": {"valid_min": np.array(30, kind)},
        "packed": {"valid_max": np.array(60, kind), "scale_factor": 0.5},
    }
    with netCDF4.Dataset(lab.folder / "a.nc", "w") as file:
        file.createDimension("sample", 40)
        for name, own in settings.items():
            variable = file.createVariable(name, kind, ("sample",))
            variable[:30] = rng.integers(0, 100, 30)
            variable.setncatts(own)
        expected = {name: file[name][:].astype(float).filled(np.nan) for name in settings}
    daemon = lab.serve(lab.folder / "a.nc")
    assert not np.isnan(daemon.everything()["ranged"]).any()
    batch = daemon.everything(unpack=",".join(settings))
    for name, values in expected.items():
        assert np.isnan(values[30:]).all()
        np.testing.assert_array_equal(batch[name], values)


def test_a_valid_range_in_floats_is_of_the_unpacked_values(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        file["t"] = np.array([-20000, -5000, 5000, 20000], "int16")
        file["t"].attrs.update(scale_factor=0.01, add_offset=250.0, valid_range=[200.0, 300.0])
    np.testing.assert_allclose(lab.serve(lab.folder / "a.h5").everything(unpack="t")["t"], [np.nan, 200, 300, np.nan])


def test_a_dimension_is_no_field_and_a_variable_of_its_name_is(lab, rng):
    x = rng.random((4, 3))
    with netCDF4.Dataset(lab.folder / "a.nc", "w") as file:
        for name, size in {"sample": 4, "feature": 3, "label": 4}.items():
            file.createDimension(name, size)
        file.createVariable("x", "f8", ("sample", "feature"))[:] = x
        file.createVariable("label", "i4", ("sample",))[:] = [2, 0, 1, 3]
        file["label"].scale_factor = 2.0
    for daemon in both_ways(lab, lab.folder / "a.nc"):
        batch = daemon.everything()
        assert (list(batch), batch["label"].tolist()) == (["label", "x"], [2, 0, 1, 3])
        assert daemon.everything(unpack="label")["label"].tolist() == [4, 0, 2, 6]
        assert_same(batch["x"], x)
    assert "holds the place of a netCDF dimension" in lab.refusal(lab.folder / "a.nc", fields="sample")


def test_a_variable_that_one_file_lacks_is_an_error(lab, rng):
    paths = [save(grid(rng)[names], lab.folder, len(names), "nc") for names in (["time_bnds"], ["time_bnds", "t"])]
    assert "'t': there is no such array" in lab.refusal(*paths)


def test_two_splits_in_one_file_are_a_choice(lab):
    xr.Dataset({"train": (("a", "f"), np.ones((5, 2))), "test": (("b", "f"), np.ones((3, 2)))}).to_netcdf(
        lab.folder / "a.nc"
    )
    assert "rows of 'train', or rows of 'test'" in lab.refusal(lab.folder / "a.nc")


def test_a_state_of_the_old_default_fields_resumes_by_the_setting_that_its_error_names(lab, rng):
    xr.Dataset({"x": ("sample", rng.random(40))}).to_netcdf(lab.folder / "a.nc")
    # The release served every top-level array.
    released = lab.serve(config='dataset.default = { files = "a.nc", conventions = false, fields = ["sample", "x"] }')
    batches = released.pull(batch_size=4)
    assert "conventions = false" in lab.serve(lab.folder / "a.nc").refusal(batch_size=4, resume=batches[2].state)
    daemon = lab.serve(config='dataset.default = { files = "a.nc", conventions = false }')
    assert daemon.pull(batch_size=4, resume=batches[2].state) == batches[3:]


def test_older_formats_are_named_with_their_conversion(lab, rng):
    for form in ("NETCDF3_CLASSIC", "NETCDF3_64BIT"):
        grid(rng)[["land"]].to_netcdf(lab.folder / "a.nc", format=form)
        assert "nccopy" in lab.refusal(lab.folder / "a.nc")
    scipy.io.savemat(lab.folder / "a.mat", {"x": np.ones((3, 2))})
    assert "-v7.3" in lab.refusal(lab.folder / "a.mat")


def frame(rng, rows):
    columns = {name: rng.random(rows) for name in "ab"} | {"n": rng.integers(0, 9, rows)}
    columns["when"] = pd.to_datetime(rng.integers(0, 2**60, rows))
    return pd.DataFrame(columns, index=rng.integers(0, 99, rows))


def columns_of(daemon):
    """A frame's columns, from blocks and from fields of their own."""
    columns = {}
    for name, values in daemon.everything().items():
        names = attributes(daemon, name).get("labels") if values.ndim == 2 else None
        columns |= dict(zip(names, values.T, strict=True)) if names else {name: values}
    return columns


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"complevel": 5, "complib": "blosc"},
        {"format": "table"},
        {"format": "table", "data_columns": True, "complevel": 1},
        {"format": "table", "data_columns": ["n"], "key": "deep/er"},
    ],
    ids=str,
)
def test_a_frame_is_what_pandas_reads(lab, rng, options):
    paths = [lab.folder / f"{number}.h5" for number in range(4)]
    frames = [frame(rng, rows) for rows in (0, 3, 0, 50)]
    if "complib" in options:  # pandas can't compress times in this format.
        frames = [each.drop(columns="when") for each in frames]
    for path, each in zip(paths, frames, strict=True):
        (each.assign(text=each.n.astype(str)) if "format" in options else each).to_hdf(path, **{"key": "df", **options})
    expected = pd.concat(pd.read_hdf(path) for path in paths[1::2]).reset_index()
    for daemon in both_ways(lab, *paths):
        columns = columns_of(daemon)
        assert sorted(columns) == sorted(expected)
        for name, values in expected.items():
            wanted = (
                values.str.encode("utf-8")
                if name == "text"
                else values.astype("int64" if name == "when" else values.dtype)
            )
            assert_same(columns[name], wanted.to_numpy())


@pytest.mark.parametrize("form", ["fixed", "table"])
def test_a_series_is_what_pandas_reads(lab, rng, form):
    series = frame(rng, 5).a
    series.to_hdf(lab.folder / "a.h5", key="s", format=form)
    for daemon in both_ways(lab, lab.folder / "a.h5"):
        assert sorted(each.tolist() for each in daemon.everything().values()) == sorted(
            [series.tolist(), series.index.tolist()]
        )


def test_pickles_and_indexes_are_named_for_what_they_are(lab, rng):
    path = lab.folder / "a.h5"
    frame(rng, 3)[["a"]].assign(text=["aa", "b", "c"]).to_hdf(path, key="df")
    assert 'format="table"' in lab.refusal(path, fields="df/block1_values")
    assert "pickled" in lab.inspect(path)
    daemon = lab.serve(path)
    assert sorted(daemon.everything()) == ["block0_values", "index"]
    assert "pickled" in daemon.log
    frame(rng, 3).to_hdf(path, key="other", format="table")
    assert "pandas' 'df'" in lab.refusal(path)
    assert "index that PyTables keeps" in lab.refusal(path, fields="other/_i_table/index/sortedLR")


def test_a_block_that_one_file_lacks_is_an_error(lab, rng):
    for number, columns in enumerate([["a"], ["a", "n"]]):
        frame(rng, 3)[columns].to_hdf(lab.folder / f"{number}.h5", key="df")
    assert "block1_values" in lab.refusal(lab.folder)


def periods(frequency):
    return pd.DataFrame({"a": [1, 2]}, pd.period_range("2020", periods=2, freq=frequency))


def coded(*categories):
    return pd.DataFrame({"c": pd.Categorical(["x", None], categories)})


@pytest.mark.parametrize(
    ("first", "second", "form", "field", "cause"),
    [
        (pd.DataFrame({"a": [1], "b": [2]}), ["b", "a"], "table", "table/values_block_0", "'b' and 'a'"),
        (pd.DataFrame({"é": [1], "ü": [2]}), ["ü", "é"], "table", "table/values_block_0", "columns"),
        (pd.DataFrame({"a": [1], "b": [2]}), ["b", "a"], "fixed", "block0_values", "block0_items"),
        (pd.DataFrame({(1, 1): [1], (1, 2): [2]}), [(1, 2), (1, 1)], "fixed", "block0_values", "block0_items"),
        (coded("x"), pd.DataFrame({"c": np.int8([5, 6])}), "table", "table/values_block_0", "'category'"),
        (periods("M"), periods("D"), "table", "table/index", "period"),
        (periods("M"), periods("D"), "fixed", "axis1", "period"),
        (pd.Series([1], name="a"), pd.Series([1], name="b"), "fixed", "values", "name"),
        (coded("x", "y"), coded("y", "x"), "table", "table/values_block_0", "meta/table"),
        (
            pd.DataFrame({"t": np.zeros(1, "M8[ns]")}),
            pd.DataFrame({"t": np.zeros(1, "M8[s]")}),
            "fixed",
            "block0_values",
            "[s]",
        ),
    ],
)
def test_frames_that_mean_different_things_are_refused(lab, first, second, form, field, cause):
    paths = [lab.folder / "0.h5", lab.folder / "1.h5"]
    for path, each in zip(paths, [first, first[second] if isinstance(second, list) else second], strict=True):
        each.to_hdf(path, key="df", format=form)
    assert_refused_unless_mixed(lab, paths, f"df/{field}", cause)


def test_a_category_has_its_names_and_a_missing_one_is_nan_on_request(lab):
    coded("y", "x").to_hdf(lab.folder / "a.h5", key="df", format="table", data_columns=True)
    daemon = lab.serve(lab.folder / "a.h5")
    assert attributes(daemon, "c")["labels"] == ["y", "x"]
    np.testing.assert_array_equal(daemon.everything(unpack="c")["c"], [1, np.nan])


def write_cells(path, rng, genes, form, sparse=True, nullable=False, kinds=("B", "T")):
    counts = rng.poisson(0.5, (6, len(genes))).astype("float32")
    obs = pd.DataFrame({"kind": pd.Categorical(rng.choice(kinds, 6), kinds), "size": rng.random(6)}, list("abcdef"))
    var = pd.DataFrame(index=pd.Index(genes, "string" if nullable else object))
    cells = anndata.AnnData(scipy.sparse.csr_matrix(counts) if sparse else counts, obs, var, uns={"about": "x"})
    path = path.with_suffix("." + form[:4])
    with anndata.settings.override(allow_write_nullable_strings=True, zarr_write_format=3 if form == "zarr3" else 2):
        (cells.write_h5ad if form == "h5ad" else cells.write_zarr)(path)
    return path


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("form", ["h5ad", "zarr2", "zarr3"])
def test_cells_are_what_anndata_reads(lab, rng, form, sparse):
    paths = [write_cells(lab.folder / str(i), rng, ["g1", "g2", "g3"], form, sparse, nullable=i == 1) for i in range(2)]
    expected = anndata.concat([(anndata.read_h5ad if form == "h5ad" else anndata.read_zarr)(path) for path in paths])
    for daemon in both_ways(lab, *paths):
        batch = daemon.everything()
        assert sorted(batch) == ["X", "obs/_index", "obs/kind/codes", "obs/size"]
        assert_same(batch["X"], expected.to_df().to_numpy())
        assert_same(batch["obs/size"], expected.obs["size"].to_numpy())
        names = attributes(daemon, "obs/kind/codes")["labels"]
        assert [names[code] for code in batch["obs/kind/codes"]] == expected.obs["kind"].tolist()
        assert attributes(daemon, "X")["labels"] == ["g1", "g2", "g3"]


@pytest.mark.parametrize("nullable", [False, True])
@pytest.mark.parametrize("form", ["h5ad", "zarr3"])
def test_cells_with_other_genes_or_categories_are_refused(lab, rng, form, nullable):
    paths = [
        write_cells(lab.folder / "a", rng, ["g1", "g2"], form, nullable=nullable),
        write_cells(lab.folder / "b", rng, ["g2", "g1"], form, nullable=nullable, kinds=("T", "B")),
    ]
    assert_refused_unless_mixed(lab, paths, "X", "var/_index")
    assert_refused_unless_mixed(lab, paths, "obs/kind/codes", "categories")


def save_mat(path, **variables):
    hdf5storage.savemat(str(path), variables, store_python_metadata=False)
    return path


@pytest.mark.parametrize("labels", [(5, 1), (1, 5)])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (5, 5), (4, 3, 5)])
def test_matlabs_samples_are_found_along_either_end(lab, rng, shape, labels):
    x, y = rng.random(shape), rng.random(labels)
    empty = np.zeros((0, 3))
    paths = [
        save_mat(lab.folder / "0.mat", x=empty, y=empty),
        save_mat(lab.folder / "1.mat", x=x, y=y, rate=2.0, title="abcde", nothing=empty),
    ]
    for daemon in both_ways(lab, *paths):
        batch = daemon.everything()
        assert list(batch) == ["x", "y"]
        assert_same(batch["x"], x if shape[0] == 5 else x.T)
        assert_same(batch["y"].ravel(), y.ravel())


def test_matlabs_cells_and_objects_are_named_for_what_they_are(lab):
    path = save_mat(lab.folder / "a.mat", x=np.ones((6, 2)), cells=np.array([np.ones(90), "a"], object))
    with h5py.File(path, "a") as file:
        file["names"] = np.array([[0xDD000000, 2, 1, 1, 1, 1]], "uint32")
        file["names"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
    for daemon in both_ways(lab, path):
        assert list(daemon.everything()) == ["x"]
    assert "handle of a MATLAB object of the class 'string'" in lab.refusal(path, fields="names")
    assert "cell array" in lab.refusal(path, fields="cells")


def write_nwb(path, series=(), spikes=()):
    file = pynwb.NWBFile("a", "b", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    for each in series:
        file.add_acquisition(each)
    for times in spikes:
        file.add_unit(spike_times=times)
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def volts(rng, **options):
    options = {"unit": "volts", "timestamps": np.arange(7.0), **options}
    return pynwb.TimeSeries(name="v", data=rng.integers(0, 999, (7, 2), "int16"), **options)


def test_a_time_series_is_what_pynwb_reads(lab, rng):
    series = [volts(rng, conversion=1e-3), volts(rng, conversion=1e-6, offset=2.0)]
    expected = np.concatenate([each.get_data_in_units() for each in series])
    paths = [write_nwb(lab.folder / f"{number}.nwb", [each]) for number, each in enumerate(series)]
    plain, suggested = both_ways(lab, lab.folder)
    assert "--unpack data" in plain.refusal()
    for batch in (plain.everything(unpack="data"), suggested.everything()):
        np.testing.assert_allclose(batch["data"], expected, rtol=1e-6)
        assert batch["timestamps"].tolist() == [*range(7)] * 2
    paths[1] = write_nwb(lab.folder / "1.nwb", [volts(rng, conversion=1e-3, unit="amperes")])
    assert_refused_unless_mixed(lab, paths, "acquisition/v/data", "'amperes'")


def test_a_ragged_column_is_cut_at_its_ends(lab, rng):
    spikes = [rng.random(count).tolist() for count in (0, 2, 1, 0, 300)]
    for daemon in both_ways(lab, write_nwb(lab.folder / "a.nwb", spikes=spikes)):
        batch = daemon.everything()
        assert [
            row[:n].tolist() for row, n in zip(batch["spike_times"], batch["spike_times_lengths"], strict=True)
        ] == spikes
        assert batch["id"].tolist() == [0, 1, 2, 3, 4]
    error = lab.refusal(write_nwb(lab.folder / "b.nwb", [volts(rng)], spikes))
    assert "the time series 'acquisition/v'" in error
    assert "the table 'units'" in error


def test_without_conventions_only_packing_counts(lab):
    for number in (1, 2):
        with h5py.File(write(lab.folder / f"{number}.h5", x=[1, 200]), "a") as file:
            file["x"].attrs.update(unit="V", conversion=number, valid_max=100)
    assert "conventions = false" in lab.serve(lab.folder / "*.h5").refusal()
    daemon = lab.serve(config='dataset.default = { files = "*.h5", conventions = false }')
    assert daemon.everything()["x"].tolist() == daemon.everything(unpack="x")["x"].tolist() == [1, 200, 1, 200]


@pytest.mark.parametrize("form", XARRAY_FORMS)
def test_a_missing_time_is_nan_once_converted(lab, form):
    parts = [xr.Dataset({"t": ("row", pd.to_datetime([f"{year}-01-01", None]))}) for year in (2001, 2002)]
    served = lab.serve(*(save(part, lab.folder, number, form) for number, part in enumerate(parts))).everything()["t"]
    np.testing.assert_array_equal(served, [0, np.nan, 365, np.nan])


def test_arrays_that_only_look_like_bookkeeping_are_data(lab):
    path = write(lab.folder / "a.h5", **{"_i_x/a": [1, 2], "axis0": [3, 4], "codes": [-1, 5]})
    with h5py.File(path, "a") as file:
        file["axis0"].attrs.update(shape="2", value_type="int", conversion=3)
    batch = lab.serve(path, fields="_i_x/a,axis0,codes").everything(unpack="axis0,codes")
    assert [values.tolist() for values in batch.values()] == [[1, 2], [3, 4], [-1, 5]]
