"""Writes the same labels in the layouts that CVAT, Label Studio, Roboflow and labelme export."""

import base64
import json
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

LEVELS = ("good", "fair", "poor")
WIDTH, HEIGHT = SIZE = (120, 80)


class LabeledPhoto(NamedTuple):
    name: str
    split: str
    shapes: list
    """Each is a category and a polygon's vertices."""


def make_box(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def get_corners(points):
    return [*np.min(points, axis=0).tolist(), *np.max(points, axis=0).tolist()]


POLYGONS = [
    LabeledPhoto("deck 1", "train", [("fair", [(10, 10), (70, 15), (30, 60)])]),
    LabeledPhoto("deck.2", "train", []),
    LabeledPhoto(
        "橋脚",
        "val",
        [("poor", [(80, 5), (118, 40), (90, 70), (95, 40)]), ("fair", make_box(0, 50, 33, 80))],
    ),
    LabeledPhoto("girder", "val", []),
    LabeledPhoto("pier", "test", [("good", make_box(5, 5, 50, 50))]),
    LabeledPhoto("wall", "test", [("poor", [(60, 20), (110, 30), (70, 75)])]),
]
BOXES = [
    photo._replace(shapes=[(name, make_box(*get_corners(points))) for name, points in photo.shapes])
    for photo in POLYGONS
]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def write_photo(path, seed="", size=SIZE, orientation=1):
    """Write noise that depends on `seed`. `size` is the stored size."""
    rng = np.random.default_rng(list(seed.encode()))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(40, 220, (8, 12, 3), np.uint8)).resize(size).save(path, exif=exif)
    return path


def encode_polygon(points):
    return coco_mask.frPyObjects([np.ravel(points).tolist()], HEIGHT, WIDTH)[0]


def rasterize_polygon(points):
    return coco_mask.decode(encode_polygon(points)).astype(bool)


def count_runs(marked):
    """Return COCO's uncompressed counts: by column, starting with unmarked pixels."""
    edges = np.flatnonzero(np.diff(marked.ravel("F"), prepend=False))
    return np.diff([0, *edges, marked.size]).tolist()


def build_segmentation(points, kind):
    if kind == "compressed":
        return {"size": [HEIGHT, WIDTH], "counts": encode_polygon(points)["counts"].decode()}
    if kind == "uncompressed":
        return {"size": [HEIGHT, WIDTH], "counts": count_runs(rasterize_polygon(points))}
    return [np.ravel(points).tolist()] if kind == "polygon" else []


def build_coco(photos, kind="polygon", name_format="{}.jpg", categories=LEVELS, first_id=1):
    annotations = []
    for image_id, photo in enumerate(photos):
        for category, points in photo.shapes:
            left, top, right, bottom = get_corners(points)
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": image_id,
                    "category_id": first_id + categories.index(category),
                    "segmentation": build_segmentation(points, kind),
                    "bbox": [left, top, right - left, bottom - top],
                    "iscrowd": int(kind.endswith("compressed")),
                }
            )
    return {
        "categories": [
            {"id": index, "name": name, "supercategory": "bridges"}
            for index, name in enumerate(categories, first_id)
        ],
        "images": [
            {
                "id": index,
                "file_name": name_format.format(photo.name),
                "width": WIDTH,
                "height": HEIGHT,
            }
            for index, photo in enumerate(photos)
        ],
        "annotations": annotations,
    }


def build_yolo(photo, kind):
    lines = []
    for category, points in photo.shapes:
        fractions = np.divide(points, SIZE)
        if kind == "box":
            fractions = np.array([fractions.mean(axis=0), np.ptp(fractions, axis=0)])
        values = " ".join(f"{value:.6f}" for value in fractions.ravel())
        lines.append(f"{LEVELS.index(category)} {values}\n")
    return "".join(lines)


def build_labelme(photo, kind, image_path):
    shapes = [
        {
            "label": category,
            "points": [points[2], points[0]] if kind == "box" else points,
            "group_id": None,
            "shape_type": "rectangle" if kind == "box" else "polygon",
            "flags": {},
            "mask": None,
        }
        for category, points in photo.shapes
    ]
    size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
    return {"version": "5.5.0", "flags": {}, "shapes": shapes, "imagePath": image_path} | size


def build_voc(photo, file_name, kind="box"):
    objects = ""
    for category, points in photo.shapes:
        edges = zip(("xmin", "ymin", "xmax", "ymax"), get_corners(points), strict=True)
        box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in edges)
        vertices = "".join(
            f"<x{index}>{x}</x{index}><y{index}>{y}</y{index}>"
            for index, (x, y) in enumerate(points, 1)
        )
        polygon = f"<polygon>{vertices}</polygon>" if kind == "polygon" else ""
        objects += f"<object><name>{category}</name><bndbox>{box}</bndbox>{polygon}</object>\n"
    return (
        f'<?xml version="1.0" encoding="utf-8"?>\n<annotation><filename>{file_name}</filename>'
        f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
        f"<segmented>0</segmented>\n{objects}</annotation>"
    )


def group_by_split(photos, names):
    return {
        name: [photo for photo in photos if photo.split == split]
        for split, name in zip(("train", "val", "test"), names, strict=True)
    }


CVAT_SUBSETS = ("Train", "Validation", "Test")
ROBOFLOW_SPLITS = ("train", "valid", "test")


def export_cvat_coco(root, photos, kind):
    for subset, members in group_by_split(photos, CVAT_SUBSETS).items():
        write_file(root / f"annotations/instances_{subset}.json", build_coco(members, kind))
        for photo in members:
            write_photo(root / f"images/{subset}/{photo.name}.jpg", photo.name)


def export_cvat_yolo(root, photos, kind):
    config = "names:\n  0: good\n  1: fair\n  2: poor\npath: .\n"
    for subset, members in group_by_split(photos, CVAT_SUBSETS).items():
        config += f"{subset}: {subset}.txt\n"
        paths = [f"images/{subset}/{photo.name}.jpg" for photo in members]
        write_file(root / f"{subset}.txt", "".join(f"data/{path}\n" for path in paths))
        for photo, path in zip(members, paths, strict=True):
            write_photo(root / path, photo.name)
            if photo.shapes:
                write_file(root / f"labels/{subset}/{photo.name}.txt", build_yolo(photo, kind))
    write_file(root / "data.yaml", config)


def export_cvat_darknet(root, photos, kind):
    write_file(root / "obj.names", "\n".join(LEVELS))
    for subset, members in group_by_split(photos, ROBOFLOW_SPLITS).items():
        paths = [f"obj_{subset}_data/{photo.name}.jpg" for photo in members]
        write_file(root / f"{subset}.txt", "".join(f"data/{path}\n" for path in paths))
        for photo, path in zip(members, paths, strict=True):
            write_file(
                write_photo(root / path, photo.name).with_suffix(".txt"), build_yolo(photo, kind)
            )


def export_cvat_voc(root, photos, kind):
    write_file(root / "labelmap.txt", "background:0,0,0::\n")
    for subset, members in group_by_split(photos, CVAT_SUBSETS).items():
        write_file(root / f"ImageSets/Main/{subset}.txt", "\n".join(item.name for item in members))
        write_file(root / f"ImageSets/Main/poor_{subset}.txt", "wall  1\n")
        for photo in members:
            write_photo(root / f"JPEGImages/{photo.name}.jpg", photo.name)
            write_file(
                root / f"Annotations/{photo.name}.xml", build_voc(photo, f"{photo.name}.jpg")
            )


def export_roboflow_coco(root, photos, kind):
    write_file(root / "README.roboflow.txt", "This dataset was exported via roboflow.com")
    for split, members in group_by_split(photos, ROBOFLOW_SPLITS).items():
        document = build_coco(members, kind, "{}_jpg.rf.5f3a.jpg")
        document["categories"].insert(0, {"id": 0, "name": "bridges", "supercategory": "none"})
        write_file(root / split / "_annotations.coco.json", document)
        for photo in members:
            write_photo(root / split / f"{photo.name}_jpg.rf.5f3a.jpg", photo.name)


def export_roboflow_yolo(root, photos, kind):
    write_file(
        root / "data.yaml",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 3\n"
        "names: ['good', 'fair', 'poor']\n\nroboflow:\n  project: bridges\n  version: 1\n",
    )
    for split, members in group_by_split(photos, ROBOFLOW_SPLITS).items():
        for photo in members:
            stem = f"{photo.name}_jpg.rf.5f3a"
            write_photo(root / split / f"images/{stem}.jpg", photo.name)
            write_file(root / split / f"labels/{stem}.txt", build_yolo(photo, kind).strip())


def export_roboflow_voc(root, photos, kind):
    for split, members in group_by_split(photos, ROBOFLOW_SPLITS).items():
        for photo in members:
            path = write_photo(root / split / f"{photo.name}_jpg.rf.5f3a.jpg", photo.name)
            write_file(path.with_suffix(".xml"), build_voc(photo, path.name, kind))


def export_label_studio_coco(root, photos, kind):
    name_format = "..\\..\\label-studio\\media\\upload\\4\\cb0618f6-{}.jpg"
    document = build_coco(photos, kind, name_format, first_id=0)
    write_file(root / "result.json", document | {"info": {"contributor": "Label Studio"}})
    for photo in photos:
        write_photo(root / f"images/cb0618f6-{photo.name}.jpg", photo.name)


def export_label_studio_yolo(root, photos, kind):
    """Without images, so the user has copied the originals, which lack the upload's prefix."""
    write_file(root / "classes.txt", "\n".join(LEVELS) + "\n")
    write_file(root / "notes.json", {"categories": [], "info": {"contributor": "Label Studio"}})
    for photo in photos:
        write_photo(root / f"images/{photo.name}.jpg", photo.name)
        write_file(root / f"labels/cb0618f6-{photo.name}.txt", build_yolo(photo, kind))


def export_label_studio_voc(root, photos, kind):
    for photo in photos:
        path = write_photo(root / f"images/cb0618f6-{photo.name}.jpg", photo.name)
        if photo.shapes:
            write_file(root / f"Annotations/{path.stem}.xml", build_voc(photo, path.name))


def export_labelme(root, photos, kind):
    """Saved on Windows, to another directory than the photos."""
    for photo in photos:
        write_photo(root / f"photos/{photo.name}.jpg", photo.name)
        if photo.shapes:
            document = build_labelme(photo, kind, f"..\\photos\\{photo.name}.jpg")
            write_file(root / f"json/{photo.name}.json", document | {"imageData": None})


def export_labelme_embedded(root, photos, kind):
    for photo in photos:
        path = write_photo(root / f"{photo.name}.jpg", photo.name)
        image_data = {"imageData": base64.b64encode(path.read_bytes()).decode()}
        write_file(path.with_suffix(".json"), build_labelme(photo, kind, path.name) | image_data)
        path.unlink()


def export_dacl10k(root, photos, kind):
    for split, members in group_by_split(photos, ("train", "validation", "testdev")).items():
        for photo in members:
            image_path = f"images/{split}/{photo.name}.jpg"
            write_photo(root / image_path, photo.name)
            extra = {"imageName": f"{photo.name}.jpg", "split": split, "dacl10k_version": "v2"}
            document = build_labelme(photo, kind, image_path) | extra
            write_file(root / f"annotations/{split}/{photo.name}.json", document)


def export_table(root, photos, kind):
    """The reference: a table with mask images."""
    rows = ["path,level,split,mask"]
    for photo in photos:
        write_photo(root / f"{photo.name}.jpg", photo.name)
        marked = np.zeros((HEIGHT, WIDTH), bool)
        for category, points in photo.shapes:
            marked |= rasterize_polygon(points) & (category != LEVELS[0])
        Image.fromarray(marked).save(root / f"{photo.name}.png")
        level = max((category for category, _ in photo.shapes), key=LEVELS.index, default=LEVELS[0])
        rows.append(f"{photo.name}.jpg,{level},{photo.split},{photo.name}.png")
    write_file(root / "labels.csv", "\n".join([rows[0], *sorted(rows[1:])]))
