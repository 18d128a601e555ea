import unicodedata
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from confabn.errors import ConfabnError
from confabn_training.data.labels import Example, parse_levels, read_labels
from tests.support.fuzzing import corrupted_files, seeded

LEVELS = ("good", "軽微", "A")
FILES = {"v1.2/a.JPG": 0, "v1.2/橋脚ガード.jpg": 1, "c, d.jpg": 2}
CLEAN = 'path,level\nv1.2/a.JPG,good\nv1.2/橋脚ガード.jpg,軽微\n"c, d.jpg",A\n'


@pytest.fixture
def directory(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def read_levels(path):
    examples, problems = read_labels(path, LEVELS)
    assert not problems
    return {str(Path(example.path).relative_to(path.parent)): example.level for example in examples}


def replace_separator(separator):
    return CLEAN.replace(",", separator).replace(f"c{separator}", "c,")


VARIANTS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": f"sep=;\n{replace_separator(';')}".encode(),
    "Unicode text": replace_separator("\t").encode("utf-16"),
    "Shift JIS": CLEAN.encode("cp932"),
    "UTF-32": CLEAN.encode("utf-32"),
    "bars": replace_separator("|").encode(),
    "old Mac lines": CLEAN.replace("\n", "\r").encode(),
    "title and empty rows": (
        "Survey; 2026,\n,\n\n" + CLEAN.replace("good\n", "good\n,\n\n")
    ).encode(),
    "spaces and case": CLEAN.replace("path,level", " Path , LEVEL")
    .replace(",good", " , Good ")
    .encode(),
    "full width": CLEAN.replace("level", "ｌｅｖｅｌ").replace(",A", ",Ａ\u3000").encode(),
    "Windows paths": CLEAN.replace("/", "\\").replace("a.JPG", "A.jpg").encode(),
    "decomposed": unicodedata.normalize("NFD", CLEAN).encode(),
    "notes of several lines": CLEAN.replace("level", "level,note")
    .replace("good", 'good,"a 2"" hole, see\n1.jpg, 2.jpg"')
    .replace("軽微", '軽微,"deep" pits, 5" wide')
    .encode(),
    "two tables joined": CLEAN.replace("good\n", "good\npath,level\n").encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_csv_variants_parse_identically(directory, variant):
    (directory / "labels.csv").write_bytes(VARIANTS[variant])
    assert read_levels(directory / "labels.csv") == FILES


def test_workbook_is_parsed_unless_two_sheets_have_labels(directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (
        ["Survey"],
        [],
        [None, "Level", "Path"],
        *([None, LEVELS[v], k] for k, v in FILES.items()),
    ):
        sheet.append(row)
    workbook.save(directory / "labels.xlsx")
    assert read_levels(directory / "labels.xlsx") == FILES
    workbook.copy_worksheet(sheet)
    workbook.save(directory / "labels.xlsx")
    with pytest.raises(ConfabnError, match="2 sheets"):
        read_levels(directory / "labels.xlsx")


@seeded
@given(
    name=st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=8),
    rows=st.sampled_from([1, 3, 300]),
    encoding=st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_encodings_are_detected(tmp_path, name, rows, encoding):
    names = [f"{name}_{row:04}.jpg" for row in range(rows)]
    text = "coding: cp1252\npath,level\n" + "".join(f"{name},good\n" for name in names)
    (tmp_path / "labels.csv").write_text(text, encoding)
    assert list(read_levels(tmp_path / "labels.csv")) == names


@pytest.mark.parametrize(
    ("encoding", "name", "level"),
    [
        ("cp932", "橋脚_0.jpg", "good"),
        ("cp932", "0.jpg", "Ⅲ"),
        ("cp1252", "Pilier_côté.jpg", "good"),
        ("gbk", "桥墩1.jpg", "good"),
        ("cp1251", "опора1.jpg", "good"),
        ("cp949", "교각.jpg", "good"),
        ("utf-16-le", "0.jpg", "good"),
    ],
)
def test_legacy_encoding_is_detected_or_reported_and_can_be_specified(
    tmp_path, encoding, name, level
):
    (tmp_path / name).touch()
    (table := tmp_path / "labels.csv").write_text(f"path,level\n{name},{level}\n", encoding)
    expected = ([Example(str(tmp_path / name), 1, row=2)], [])
    try:
        detected = read_labels(table, ("none", level))
    except ConfabnError as error:
        detected = ([], [str(error)])
    assert detected == expected or "--encoding" in detected[1][0]
    assert read_labels(table, ("none", level), encoding) == expected


@pytest.mark.parametrize("encoding", ["ascii", "klingon", "hex"])
def test_invalid_encoding_is_reported(directory, encoding):
    (directory / "labels.csv").write_bytes(VARIANTS["clean"])
    with pytest.raises(ConfabnError, match=f"as {encoding}"):
        read_labels(directory / "labels.csv", LEVELS, encoding)


@pytest.mark.parametrize("last_note", ["", 'about 5"', '"pitted"'])
@pytest.mark.parametrize("separator", ",;")
def test_unclosed_quote_is_reported_with_its_row(directory, last_note, separator):
    text = f'path,level,note\n0.jpg,A,\n1.jpg,A,"hole\n2.jpg,A,\n3.jpg,A,{last_note}\n'
    (directory / "labels.csv").write_text(text.replace(",", separator))
    with pytest.raises(ConfabnError, match="row 3: a quote"):
        read_levels(directory / "labels.csv")


@pytest.mark.parametrize("levels", [("1", "2", "10"), ("01", "02", "10"), ("1.0", "2.0", "10.0")])
def test_numeric_cells_match_by_value(directory, levels):
    (directory / "labels.csv").write_text(
        "path;level;group\na;1.0;7\nb;2,00;7.0\nc;10;07\nd;1.5;7.1"
    )
    examples, problems = read_labels(directory / "labels.csv", levels)
    assert [example.level for example in examples] == [0, 1, 2, -1]
    assert [example.group for example in examples] == ["7", "7", "7", "7.1"]
    assert len(problems) == 1


def write_workbook(path, rows, *merged):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged:
        workbook.active.merge_cells(cells)
    workbook.active["XFD1048576"].number_format = "0.00"  # The reader must not iterate up to it.
    workbook.save(path)
    return path


GROUPED = [
    ["group", "level", "path"],
    ["north", "A", "0.jpg"],
    [None, None, "1.jpg"],
    ["south", "good", "2.jpg"],
    [None, "A", "3.jpg"],
]


def test_merged_cell_applies_to_each_row(tmp_path):
    path = write_workbook(tmp_path / "labels.xlsx", GROUPED, "A2:A3", "B2:B3", "A4:A9")
    examples, problems = read_labels(path, LEVELS)
    assert [example.group for example in examples] == ["north", "north", "south", "south"]
    assert [example.level for example in examples] == [2, 2, 0, 2]
    assert not problems


def test_unfilled_groups_are_reported(tmp_path):
    path = write_workbook(tmp_path / "labels.xlsx", GROUPED, "B2:B3")
    (problem,) = read_labels(path, LEVELS)[1]
    assert problem.startswith("row 3: the group is empty")


def test_review_sheet_csv_of_v0_1_is_parsed(directory):
    rows = [
        ("path", "level", "graded_level", "model_version"),
        (directory / "c, d.jpg", "'-", "+", "1"),
    ]
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)
    (directory / "corrections.csv").write_bytes(text.encode("utf-8-sig"))
    expected = [Example(str(directory / "c, d.jpg"), 1, row=2)]
    assert read_labels(directory / "corrections.csv", ("+", "-")) == (expected, [])


def test_every_invalid_row_is_reported_with_its_cause(directory):
    (directory / "labels.csv").write_text(
        "Survey\npath,level,split\na.jpg,bad,\n\n,good,\nb.jpg,A,later\n"
    )
    assert read_labels(directory / "labels.csv", LEVELS)[1] == [
        "row 3: 'bad' is not one of the levels good, 軽微, A.",
        "row 5: the path is empty.",
        "row 6: the split 'later' is not train, val or test.",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("file,grade\na,b", "no header"), ("path,level,Level\na,b,c", "two columns")],
)
def test_ambiguous_table_is_rejected(directory, text, cause):
    (directory / "labels.csv").write_text(text)
    with pytest.raises(ConfabnError, match=cause):
        read_levels(directory / "labels.csv")


def test_level_directories_match_by_name_and_skip_system_files(tmp_path):
    names = [
        "GOOD/x.JPG",
        "a/2026.05/y.heic",
        "a/._y.jpg",
        "a/Thumbs.db",
        ".hidden/z.jpg",
        ".DS_Store",
    ]
    for name in names:
        (path := tmp_path / "v1.2" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert read_levels(tmp_path / "v1.2") == {"v1.2/GOOD/x.JPG": 0, "v1.2/a/2026.05/y.heic": 2}
    (tmp_path / "v1.2/GOOD").rename(tmp_path / "v1.2/godo")
    assert "godo" in read_labels(tmp_path / "v1.2", LEVELS)[1][0]


@pytest.mark.parametrize("layout", ["{split}/{level}", "{level}/{split}"])
def test_split_directories_are_used_and_other_files_are_counted(tmp_path, capsys, layout):
    for split, level in [("Train", "A"), ("valid", "good"), ("test", "A")]:
        (directory := tmp_path / layout.format(split=split, level=level)).mkdir(parents=True)
        (directory / "1.jpg").touch()
        (directory / "1.mp4").touch()
    (tmp_path / "README.txt").touch()
    examples, problems = read_labels(tmp_path, LEVELS)
    assert {(example.split, example.level) for example in examples} == {
        ("train", 2),
        ("val", 0),
        ("test", 2),
    }
    assert not problems
    assert "3 .mp4, 1 .txt" in capsys.readouterr().err


def test_skipped_links_and_duplicates_in_level_directories_are_reported(tmp_path, capsys):
    (level_directory := tmp_path / "good").mkdir()
    (level_directory / "1.jpg").touch()
    (level_directory / "alias.jpg").symlink_to(level_directory / "1.jpg")
    (level_directory / "loop").symlink_to(tmp_path)
    (level_directory / "unmounted").symlink_to(tmp_path / "missing")
    assert read_labels(tmp_path, LEVELS) == ([Example(str(level_directory / "1.jpg"), 0)], [])
    stderr = capsys.readouterr().err
    assert all(str(level_directory / name) in stderr for name in ("alias.jpg", "loop", "unmounted"))


@pytest.mark.parametrize("text", ["good", "good,,poor", "a,A"])
def test_levels_must_be_several_and_distinct(text):
    with pytest.raises(ConfabnError, match="least to most severe"):
        parse_levels(text)


@settings(seeded, max_examples=500)
@given(
    data=corrupted_files(list(VARIANTS.values()))
    | st.text().map(lambda text: f"path,level\n{text}".encode()),
    name=st.sampled_from(["labels.csv", "labels.csv", "labels.xlsx"]),
)
def test_fuzzed_table_gives_labels_or_a_user_error(directory, data, name):
    (directory / name).write_bytes(data)
    with suppress(ConfabnError):
        examples, problems = read_labels(directory / name, LEVELS)
        assert problems or all(0 <= example.level < len(LEVELS) for example in examples)


@seeded
@given(
    notes=st.lists(st.text('ab ,"\n', max_size=4), min_size=2, max_size=5),
    is_quoted=st.booleans(),
)
def test_quotes_in_notes_never_drop_a_row_silently(directory, notes, is_quoted):
    notes = ['"' + note.replace('"', '""') + '"' if is_quoted else note for note in notes]
    rows = "".join(f"{index}.jpg,good,{note}\n" for index, note in enumerate(notes))
    (directory / "labels.csv").write_text("path,level,note\n" + rows)
    try:
        examples, problems = read_labels(directory / "labels.csv", LEVELS)
    except ConfabnError as error:
        examples, problems = [], [error]
    assert (problems and not is_quoted) or len(examples) == len(notes)
