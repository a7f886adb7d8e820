import laspy
import numpy as np
import pyproj
import pytest

from hypervox.io import PointCloud, read_points, write_points

FOOT, US_FOOT = 0.3048, 1200 / 3937


def stored(tmp_path, keys=None, wkt=None, wkt_bit=False, at=(1, 2, 3), citation=None):
    header = laspy.LasHeader(version="1.4", point_format=1)
    header.global_encoding.wkt = wkt_bit
    if keys:
        rows = [(k, 34736, 1, 0) if isinstance(v, float) else (k, 0, 1, v) for k, v in keys.items()]
        doubles = np.array([value for value in keys.values() if isinstance(value, float)], "<f8")
        for number, body in [(34735, np.array([(1, 1, 0, len(rows)), *rows], "<u2")), (34736, doubles)]:
            header.vlrs.append(laspy.VLR("LASF_Projection", number, "", body.tobytes()))
    if citation:
        header.vlrs.append(laspy.VLR("LASF_Projection", 34737, "", citation.encode() + b"|\0"))
    if wkt:
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt + b"\0"))
    write_points(tmp_path / "a.las", PointCloud([at], header=header))
    return read_points(tmp_path / "a.las")


@pytest.mark.parametrize(
    ("keys", "code", "units"),
    [
        ({1024: 1, 3072: 32632}, "EPSG:32632", (1, 1)),
        ({1024: 1, 3072: 2154, 3076: 9001, 4096: 5720, 4099: 9001}, "EPSG:2154", (1, 1)),
        ({3072: 2263}, "EPSG:2263", (US_FOOT, US_FOOT)),
        ({3072: 2263, 4096: 5703, 4099: 9003}, "EPSG:2263", (US_FOOT, US_FOOT)),
        ({3072: 2263, 4096: 5703}, None, (US_FOOT, 1)),
        ({3072: 26915, 4099: 9002}, None, (1, FOOT)),
        ({3072: 26915, 4096: 5103, 4099: 9002}, None, (1, FOOT)),
        ({3072: 26915, 4096: 6360}, None, (1, US_FOOT)),
        ({3072: 32118, 3076: 9003}, None, (US_FOOT, US_FOOT)),
        ({1024: 1, 2048: 4269, 3074: 16015, 3076: 9002}, None, (FOOT, FOOT)),
        ({1024: 1, 3072: 32767, 3076: 32767, 3077: 0.5, 4099: 9001}, None, (0.5, 1)),
        ({1024: 2, 2048: 4326}, "EPSG:4326", (None, None)),
        ({1024: 2, 2048: 4326, 4099: 9001}, None, (None, 1)),
        ({1024: 2, 2048: 32767, 2050: 6269, 2054: 9102}, None, (None, None)),
        ({1024: 2, 2048: 32767, 2054: 9102, 3076: 9001, 4099: 9001}, None, (None, 1)),
        ({1024: 2, 2048: 4269, 3072: 26915, 3076: 9001}, "EPSG:4269", (None, None)),
        ({1024: 2}, None, (None, None)),
        ({2048: 32767, 2054: 9102}, None, (None, None)),
        ({1024: 1, 3072: 32767, 3076: 9102}, None, (None, None)),
        ({3072: 2263, 4096: 4979}, None, (US_FOOT, 1)),
    ],
)
def test_geotiff_keys_give_true_units(tmp_path, keys, code, units):
    cloud = stored(tmp_path, keys)
    assert cloud.units == pytest.approx(units, abs=1e-12)
    assert cloud.crs == code if code else pyproj.CRS(cloud.crs).to_epsg(100) not in keys.values()


def test_a_projection_is_not_taken_for_its_geographic_base(tmp_path):
    cloud = stored(tmp_path, {1024: 1, 2048: 4269, 3074: 16015})
    assert cloud.crs is None and cloud.units is None


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_the_wkt_bit_chooses_between_the_records(tmp_path, version):
    wkt = pyproj.CRS("EPSG:2263+5703").to_wkt(version).encode()
    assert stored(tmp_path, {3072: 32632}, wkt).crs == "EPSG:32632"
    for cloud in (stored(tmp_path, {3072: 32632}, wkt, wkt_bit=True), stored(tmp_path, None, wkt)):
        assert cloud.units == pytest.approx((US_FOOT, 1))


def test_odd_wkt(tmp_path):
    assert stored(tmp_path, wkt=b'LOCAL_CS["Gr\xfcn",UNIT["foot",0.3048]]').units == (FOOT, FOOT)
    assert stored(tmp_path, wkt=b"''").crs is None
    with pytest.raises(ValueError, match="cannot be understood"):
        _ = stored(tmp_path, wkt=b"PROJCS[").units


def test_map_coordinates_are_not_taken_for_angles(tmp_path):
    assert stored(tmp_path, {1024: 2, 3072: 26915}, at=(500_000, 4_000_000, 0)).crs == "EPSG:26915"


# On a sphere, Mercator's scale is 2 at 60 degrees of latitude, and the plate carree's is 2 from east to west.
MERCATOR_AT_60 = (1e6, 6378137 * np.log(np.tan(np.radians(75))), 0)
CARREE_AT_60 = (1e6, 6378137 * np.radians(60), 0)
PARIS = (652_000, 6_862_000, 0)


@pytest.mark.parametrize(
    ("keys", "at", "metres"),
    [
        ({3072: 2154}, PARIS, (1, 1, 1)),
        ({3072: 2154}, (0, 0, 0), (1, 1, 1)),
        ({3072: 27572}, (600_000, 2_428_000, 0), (1, 1, 1)),
        ({3072: 2263}, (990_000, 200_000, 0), (US_FOOT, US_FOOT, US_FOOT)),
        ({3072: 2154, 4096: 5715}, PARIS, (1, 1, -1)),
        ({3072: 2154, 4096: 5715, 4099: 9002}, PARIS, (1, 1, -FOOT)),
        ({4096: 5715}, PARIS, (1, 1, -1)),
        ({3072: 3857}, MERCATOR_AT_60, (0.5, 0.5, 1)),
        ({3072: 3857, 4099: 9002}, MERCATOR_AT_60, (0.5, 0.5, FOOT)),
        ({1024: 1, 3072: 32767, 3075: 7, 3076: 9001}, MERCATOR_AT_60, (0.5, 0.5, 1)),
        ({1024: 1, 3072: 32767, 3075: 7, 3076: 9001, 3078: 60.0}, np.divide(MERCATOR_AT_60, 2), (1, 1, 1)),
        ({1024: 1, 3072: 32767, 3074: 3856}, MERCATOR_AT_60, (0.5, 0.5, 1)),
        ({3072: 4087}, CARREE_AT_60, (0.5, 1, 1)),
    ],
)
def test_ground_units(tmp_path, keys, at, metres):
    assert stored(tmp_path, keys, at=at).ground_units() == pytest.approx(metres, rel=0.01)


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_ground_units_from_wkt(tmp_path, version):
    def found(crs, at):
        return stored(tmp_path, wkt=pyproj.CRS(crs).to_wkt(version).encode(), at=at).ground_units()

    assert found("EPSG:3857+5715", MERCATOR_AT_60) == pytest.approx((0.5, 0.5, -1), rel=0.01)
    assert found("EPSG:2154+5720", (0, 0, 0)) == (1, 1, 1)


def test_a_crs_in_a_citation(tmp_path):
    citation = "ESRI PE String = " + pyproj.CRS(3857).to_wkt("WKT1_ESRI")
    cloud = stored(tmp_path, {1024: 32767, 2048: 4326, 3076: 9001}, at=MERCATOR_AT_60, citation=citation)
    assert cloud.ground_units() == pytest.approx((0.5, 0.5, 1), rel=0.01)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({1024: 2, 2048: 4326}, "WGS 84, has coordinates in degrees"),
        ({1024: 3, 2048: 4978}, "WGS 84, is geocentric"),
        ({1024: 3, 2048: 4326}, "is geocentric"),
        ({1024: 3, 2048: 32767, 2052: 9001, 3076: 9001}, "is geocentric"),
        ({1024: 1, 3072: 32767, 3075: 24}, "not at right angles"),
    ],
)
def test_a_crs_with_no_ground_units_is_named(tmp_path, keys, cause):
    with pytest.raises(ValueError, match=f"its CRS, .*{cause}"):
        stored(tmp_path, keys, at=(5e6, 5e6, 0)).ground_units()
