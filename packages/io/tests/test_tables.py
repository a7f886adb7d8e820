import numpy as np
import pytest

from hypervox.io import FileFormatError, PointCloud, read_points, write_points

CLEAN = "x,y,z,intensity\n770000.25,6277000.5,-1.5,10\n770001,6277002.75,3,200\n"
XYZ = [[770000.25, 6277000.5, -1.5], [770001, 6277002.75, 3]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, name="table.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_points(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.upper(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", " ", "   ", " , ")),
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace(";", " "),
        "sep=;\n" + EUROPEAN,
        "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
        "North field,,,\nExported 2024-01-02,,,\n\n" + CLEAN,
        "Points as x y z in metres\n" + CLEAN,
        "//" + CLEAN.replace("\n", "\n2\n", 1),
        "# " + CLEAN.replace("x,y,z,", "x y z ") + "# the end\n",
        CLEAN.replace("x,y,z", "Easting (m),Northing (m),Elevation [m]"),
        CLEAN.replace("\n770001", "\nx,y,z,intensity\n770001"),
        "intensity,z,y,x\n10,-1.5,6277000.5,770000.25\n200,3,6277002.75,7.70001E+05\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    cloud = read(tmp_path, text)
    assert cloud.xyz.tolist() == XYZ and list(cloud.fields) == ["intensity"]
    assert cloud.fields["intensity"].tolist() == [10, 200] and cloud.fields["intensity"].dtype == np.int64


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Höhe", "qualité", "°C"])
def test_encodings(tmp_path, encoding, name):
    cloud = read(tmp_path, CLEAN.replace("intensity", name), encoding=encoding)
    assert cloud.xyz.tolist() == XYZ and list(cloud.fields) == [name]


def test_text_columns_and_gaps(tmp_path):
    cloud = read(tmp_path, ',id,X,Y,Z,depth,note\n0,#1,1,2,3,,"oak, old"\n1,#2,4,5,6,0.5,\n')
    assert cloud.fields["id"].tolist() == ["#1", "#2"] and cloud.fields["note"].tolist() == ["oak, old", ""]
    np.testing.assert_array_equal(cloud.fields["depth"], [np.nan, 0.5])


def test_a_row_with_no_position_is_a_hole(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, "x,y,z,a\n,,,7\n").xyz, [[np.nan] * 3])


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
@pytest.mark.parametrize("end", ["\r", "\r\n", " \n \n"])
def test_line_ends_of_ply_and_pcd(tmp_path, name, end):
    write_points(tmp_path / name, PointCloud(XYZ), encoding="text")
    assert read(tmp_path, (tmp_path / name).read_text().replace("\n", end), name, "utf-8-sig").xyz.tolist() == XYZ


def test_tables_with_no_header(tmp_path):
    assert list(read(tmp_path, "Scan of the hall, east\n1 2 3 4\n", "a.xyz").fields) == ["column_4"]
    cloud = read(tmp_path, "1\n1 2 3 -5 6 7 8\n1\n4 5 6 -5 6 7 9\n", "a.pts")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.fields["blue"].tolist() == [8, 9]
    assert len(read(tmp_path, "0\n", "a.pts")) == len(read(tmp_path, "x,y,z\n")) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("id,a,b,c\n1,2,3,4\n", "no x, y, z"),
        ("x,y,z\n1,2,3\n4,5\n", "line 3 has 2 values"),
        ("x,y,z,a\n1,2,3,4\n4,5,6\n", "line 3 has 3 values"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 values"),
        ("x,y,z\n1,,3\n", "line 2: y should be a number"),
        ("x,y,z\n#N/A,2,3\n", "line 2: x should be a number"),
        ("x,y,z\n######,2,3\n", "line 2: x should be a number"),
        ("1,2,3\n#DIV/0!,2,3\n", "line 2: x should be a number"),
        ("#REF!,2,3\n1,2,3\n", "line 1 is neither"),
        ("1 2.x 3\n4 5 6\n", "line 1 is neither"),
        ("x\ty\tz\n1,234\t2\t3\n", "thousands"),
        ("x;y;z\n1.234;2,5;3\n", "one decimal mark"),
        ("x;y;z\n1.234,5;2;3\n", "no grouping"),
        ("x,y,z,a,a\n1,2,3,4,5\n", "two columns"),
        ("3\n1 2 3\n", "promises 3 points"),
        ('x,y,z,a\n1,2,3,"oak\n4,5,6,ash\n', "line 2 opens a quote"),
        ('x,y,z,a\n1,2,3,"oak\n4,5,6,"ash"\n', "line 2 opens a quote"),
        ('x y z a\n1 2 3 ash\n4 5 6 "oa', "line 3 opens a quote"),
        ("x,y,z,a\n######,2,3,\n", "line 2: x should be a number"),
        ("1,2,3,,,,,,9\n1,2,3,4,5,6,7,8,9\n", "line 1 is neither"),
        ("Y X H\n1 2 3\n", "no x, y, z"),
        ("lat lon alt\n1 2 3\n", "no x, y, z"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(FileFormatError, match=rf"table\.pts: .*{cause}"):
        read(tmp_path, text, "table.pts")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    notes = ["=SUM(A1)", "'=kept", 'two\n"lines"', "-"]
    write_points(tmp_path / "a.csv", PointCloud(np.full((4, 3), -1), {"@note": notes}))
    assert (tmp_path / "a.csv").read_text().startswith("x,y,z,'@note\n-1.0,-1.0,-1.0,'=SUM(A1)\n")
    assert read_points(tmp_path / "a.csv").fields["@note"].tolist() == notes


def test_a_name_with_a_hash_is_no_comment_though_the_last_cell_is_empty(tmp_path):
    cloud = read(tmp_path, "id,x,y,z,note\n#1,1,2,3,\n# checked,,,,\n#2,4,5,6,oak\n")
    assert cloud.fields["id"].tolist() == ["#1", "#2"]


def test_a_title_of_three_words(tmp_path):
    assert read(tmp_path, "North field survey\n1 2 3\n", "a.xyz").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("name", ["code", "label"])
@pytest.mark.parametrize("texts", [["007", "1e3"], ["NA", ""], ["1,5", "-2"], ["oak", "1"], ["'1", "'a"]])
def test_text_that_looks_like_numbers_stays_text(tmp_path, name, texts):
    write_points(tmp_path / "a.csv", PointCloud(XYZ, {name: texts}))
    assert read_points(tmp_path / "a.csv").fields[name].tolist() == texts


def test_numbers_among_other_text_are_written_bare(tmp_path):
    write_points(tmp_path / "a.csv", PointCloud(XYZ, {"code": ["BM1", "101"]}))
    assert (tmp_path / "a.csv").read_text().endswith(",101\n")


def test_text_that_could_not_be_read_back_is_refused(tmp_path):
    with pytest.raises(ValueError, match="NUL"):
        write_points(tmp_path / "a.csv", PointCloud(XYZ, {"code": ["a\0b", "c"]}))


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_faults_in_a_text_header_are_named(tmp_path, name):
    write_points(tmp_path / name, PointCloud(XYZ), encoding="text")
    text = (tmp_path / name).read_text()
    with pytest.raises(FileFormatError, match="UTF-16"):
        read(tmp_path, text, name, "utf-16")
    with pytest.raises(FileFormatError, match="truncated"):
        read(tmp_path, text[:15], name)


def test_columns_that_pandas_numbered(tmp_path):
    with pytest.warns(UserWarning, match="passed over"):
        assert read(tmp_path, "0,1,2\n1.5,2.0,3.0\n").xyz.tolist() == [[1.5, 2, 3]]
    with pytest.warns(UserWarning, match="read as a point"):
        assert len(read(tmp_path, "0,1,2\n3,4,5\n")) == 2
    assert read(tmp_path, ",0,1,2\n0,1.5,2.0,3.0\n").xyz.tolist() == [[1.5, 2, 3]]


def test_one_damaged_cell_does_not_quietly_turn_a_column_into_text(tmp_path):
    rows = "1 2 3 101.0\n" * 30
    with pytest.raises(FileFormatError, match=r"line 31: .*control character"):
        read(tmp_path, rows + "1 2 3 101.\x100\n")
    with pytest.warns(UserWarning, match="line 31: .*read as text"):
        read(tmp_path, rows + "1 2 3 1O1.0\n")


@pytest.mark.parametrize("run", [" ", "\t", "(", "[", "1", "#"])
def test_a_long_run_in_a_title(tmp_path, run):
    assert read(tmp_path, f"title{run * 100_000}a\n1 2 3\n").xyz.tolist() == [[1, 2, 3]]
