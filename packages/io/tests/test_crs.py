import laspy
import numpy as np
import pyproj
import pytest

from hypervox.io import PointCloud, read_points, write_points

FOOT, US_FOOT = 0.3048, 1200 / 3937


def stored(tmp_path, keys=None, wkt=None, wkt_bit=False):
    header = laspy.LasHeader(version="1.4", point_format=1)
    header.global_encoding.wkt = wkt_bit
    if keys:
        rows = [(k, 34736, 1, 0) if isinstance(v, float) else (k, 0, 1, v) for k, v in keys.items()]
        doubles = np.array([value for value in keys.values() if isinstance(value, float)], "<f8")
        for number, body in [(34735, np.array([(1, 1, 0, len(rows)), *rows], "<u2")), (34736, doubles)]:
            header.vlrs.append(laspy.VLR("LASF_Projection", number, "", body.tobytes()))
    if wkt:
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt + b"\0"))
    write_points(tmp_path / "a.las", PointCloud([[1, 2, 3]], header=header))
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
