"""Writes the label tables that the bundled corrosion model is trained and evaluated on.

    python -m benchmarks.corrosion_labels DATA OUT

DATA holds `corrosion/` and `corrosion-masks/`. OUT gets `both.csv`, with both sources, and
`masks.csv`, with the second alone. The second source's own test photos stay test photos; its
others are grouped by file number, in runs of 40, and two groups are kept for validation.
"""

import csv
import sys
from pathlib import Path

VALIDATION_GROUPS = ("train-2", "train-7")


Rows = list[dict[str, str]]


def read_rows(directory: Path) -> Rows:
    """Return the rows of `labels.csv` in `directory`, with paths prefixed by it."""
    with (directory / "labels.csv").open(newline="") as file:
        return [
            row | {name: str(directory / row[name]) for name in ("path", "mask") if row.get(name)}
            for row in csv.DictReader(file)
        ]


def read_corrosion_sources(data_directory: Path) -> tuple[Rows, Rows]:
    masked_rows = read_rows(data_directory / "corrosion-masks")
    for row in masked_rows:
        split, number = Path(row["path"]).stem.split("-")
        row["group"] = f"{split}-{int(number) // 40}"
        row["split"] = "val" if row["group"] in VALIDATION_GROUPS else split
    return read_rows(data_directory / "corrosion"), masked_rows


def write_tables(output_directory: Path, tables: dict[str, Rows]) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        with (output_directory / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["path", "level", "group", "split", "mask"])
            writer.writeheader()
            writer.writerows(table)


def main(data_directory: Path, output_directory: Path) -> None:
    close_up_rows, masked_rows = read_corrosion_sources(data_directory)
    write_tables(output_directory, {"both": close_up_rows + masked_rows, "masks": masked_rows})


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
