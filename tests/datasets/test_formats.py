import math

import numpy as np
import pytest

from pliant import load_dataset
from pliant.errors import DatasetError

BOX = [10, 20, 50, 60]
EXTENT = {"x": 10, "y": 20, "width": 40, "height": 40}
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}],
    "categories": [{"id": 0, "name": "cat"}, {"id": 3, "name": "cat"}, {"id": 4, "name": "dog"}],
    "annotations": [{"image_id": "7", "category_id": 3, "bbox": [10, 20, 40, 40]}],
}


def labelme(*shapes):
    return {"imagePath": "..\\old\\a.jpg", "shapes": [{"label": "cat", **shape} for shape in shapes]}


def via(attributes=None, **shape):
    region = {"shape_attributes": shape, "region_attributes": attributes or {"animal": "cat"}}
    return {"a.jpg123": {"filename": "a.jpg", "regions": [region]}}


def cvat(shape):
    return f'<annotations><image name="a.jpg" width="100" height="80">{shape}</image></annotations>'


def studio(*values):
    result = [{"id": "r", "original_width": 100, "original_height": 80, "value": value} for value in values]
    return [{"data": {"image": "/data/upload/1/0a1b2c3d-a.jpg"}, "annotations": [{"result": result}]}]


# The same cat, as every tool writes it.
CATS = [
    ("a.xml", "\n<Annotation xmlns='urn:x'><Object><bndbox><xmax>50.0</xmax><xmin> 11 </xmin><ymax>60</ymax>"
     "<ymin>21</ymin></bndbox><name> cat\n</name></Object></Annotation>"),
    ("x.xml", "<dataset><images><image file='C:\\me\\A.JPG'><box left='10' top='20' width='40' height='40'>"
     "<label>cat</label></box></image></images></dataset>"),
    ("x.xml", cvat('<tag label="day"/><box label="cat" xtl="10" ytl="20" xbr="50" ybr="60"/>')),
    ("x.xml", cvat('<polygon label="cat" points="10,30;30,20;50,60"/>')),
    ("x.xml", cvat('<ellipse label="cat" cx="30" cy="40" rx="20" ry="20" rotation="30"/>')),
    ("x.json", COCO),
    ("x.json", COCO | {"annotations": [{"image_id": 7, "category_id": 3, "segmentation": [BOX]}]}),
    ("a.json", labelme({"shape_type": "rectangle", "points": [[50, 20], [10, 60]]})),
    ("a.json", labelme({"shape_type": "circle", "points": [[30, 40], [42, 56]]})),
    ("a.json", labelme(*({"group_id": 1, "points": [[x, 20], [x + 5, 30], [x, 60]]} for x in (10, 45)))),
    ("x.json", via(name="rect", x=10, y=20, width=40, height=40)),
    ("x.json", via({"Class": {"cat": True}, "quality": "good"}, name="circle", cx=30, cy=40, r=20)),
    ("x.json", {"_via_img_metadata": via(name="polygon", all_points_x=[10, 50], all_points_y=[20, 60])}),
    ("x.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,cat,10,20,50,60"),
    ("x.csv", "filename,cell_type,xmin,xmax,ymin,ymax\na.jpg,cat,10,50,20,60"),
    ("x.CSV", "\ufeffMy cats\r\n\r\nImage Name;Label;X_min (px);Y_min;X_max;Y_max\r\n"
     ";;;;;\r\na;cat;10,0;20;50;60\r\n"),
    ("x.tsv", "path\tlabel\tx\ty\tw\th\nhttps://example.org/p/a.png\tcat\t10\t20\t40\t40"),
    ("x.csv", "image,width,height,label,x,y,width,height\na.jpg,100,80,cat,10,20,40,40"),
    ("x.csv", "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,width,height\n"
     "cat,10,20,40,40,a.jpg,100,80"),
    ("x.csv", "image,label,x_center,y_center,width,height\na.jpg,cat,0.3,0.5,0.4,0.5"),
    ("x.csv", "image,label,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,cat,30,20,50,40,30,60,10,40"),
    ("x.csv", "a.jpg,1e1,20,50,60,cat\r\n"),
    ("x.csv", "Cats\n\na.jpg;100;80;cat;10;20;50;60"),
    ("x.csv", 'filename,file_size,region_shape_attributes,region_attributes\n'
     'a.jpg,1,"{""name"":""rect"",""x"":10,""y"":20,""width"":40,""height"":40}","{""kind"":""cat""}"'),
    ("x.csv", 'Region Attributes; Filename; Region Shape Attributes\r\n;;\r\n'
     '"{""kind"":""cat""}"; a.jpg; "{""name"":""circle"",""cx"":30,""cy"":40,""r"":20}"'),
    ("x.csv", '# Exported\n# ATTRIBUTE = {"1":{"aname":"kind","options":{"0":"cat"}}}\n'
     '# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n'
     '"1_x","[""a.jpg""]",0,"[]","[2,10,20,40,40]","{""1"":""0""}"'),
    ("x.json", {"file": {"1": {"fname": "a.jpg", "loc": 1, "src": ""}}, "view": {"4": {"fid_list": [1]}},
     "attribute": {"1": {"aname": "kind", "options": {"0": "cat"}}},
     "metadata": {"4_x": {"vid": "4", "xy": [7, 10, 20, 50, 30, 20, 60], "av": {"1": "0"}}}}),
    ("x.json", studio({"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["cat"]})),
    ("x.json", studio({"x": 50, "y": 25, "width": 40, "height": 50, "rotation": 90}, {"labels": ["cat"]})),
    ("x.json", studio({"x": 30, "y": 50, "radiusX": 20, "radiusY": 25, "ellipselabels": ["cat"]})),
    ("x.json", studio({"points": [[10, 25], [50, 30], [20, 75]], "polygonlabels": ["cat"]})),
    ("x.json", [{"image": "/data/local-files/?d=a.jpg", "annotation_id": 1,
     "label": [{"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["cat"]}]}]),
    ("x.json", [{"image": "a.jpg",
     "annotations": [{"label": "cat", "coordinates": EXTENT | {"x": 30, "y": 40}}]}]),
    ("metadata.jsonl", {"file_name": "a.jpg", "objects": {"bbox": [[10, 20, 40, 40]], "category": ["cat"]}}),
    ("metadata.jsonl", {"file_name": "a.jpg", "objects": [{"bbox": [10, 20, 40, 40], "label": "cat"}]}),
    ("bounding_boxes.labels", {"version": 1, "boundingBoxes": {"a.jpg": [EXTENT | {"label": "cat"}]}}),
    ("info.labels", {"version": 1,
     "files": [{"path": "a.jpg", "boundingBoxes": [EXTENT | {"label": "cat"}]}]}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "content"), CATS)
@pytest.mark.parametrize("layout", ["beside", "sibling"])
def test_every_format_gives_the_same_sample(folder, name, content, layout):
    folder.images("a.jpg" if layout == "beside" else "pics/a.jpg")
    file = folder.text(name if layout == "beside" else f"my notes/{name}", content)
    for path in (folder.root, file, file.parent):
        data = load_dataset(path)
        (sample,) = data
        assert (sample.path.name, sample.labels.tolist(), data.problems) == ("a.jpg", ["cat"], [])
        assert sample.boxes[0] == pytest.approx(BOX)


def test_voc_flags_and_parts(folder):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    folder.images("a.jpg")
    folder.text(
        "a.xml",
        f"<annotation><object><part><name>head</name>{box.replace('9', '5')}</part><name>person</name>{box}"
        f"<pose>Left</pose><truncated>1</truncated></object>"
        f"<object><name>cat</name><pose>Unspecified</pose><difficult>1</difficult>{box}</object></annotation>",
    )
    (sample,) = load_dataset(folder.root)
    assert sample.boxes.tolist() == [[0, 0, 9, 9]] * 2
    assert sample.labels.tolist() == ["person", "cat"]
    assert sample.ignore.tolist() == [False, True]
    assert sample.truncated.tolist() == [True, False]
    assert sample.poses.tolist() == ["Left", ""]


def test_coco_keeps_ids_and_crowds_and_names_bad_entries(folder):
    folder.images("a.jpg", "b.jpg")
    good = COCO["annotations"][0]
    annotations = [good, good | {"iscrowd": 1}, good | {"image_id": 9}, good | {"category_id": 99}]
    images = [*COCO["images"], {"id": 8, "file_name": "b.jpg"}]
    data = load_dataset(folder.text("x.json", COCO | {"images": images, "annotations": annotations}))
    assert [(sample.image_id, len(sample.boxes)) for sample in data] == [(7, 2), (8, 0)]
    assert data[0].crowd.tolist() == data[0].ignore.tolist() == [False, True]
    assert data.category_ids == {"cat": 3, "dog": 4}
    assert len(data.problems) == 2


def test_each_coco_split_keeps_its_own_category_ids(folder):
    folder.images("train/a.jpg", "test/a.jpg")
    folder.text("annotations/instances_train.json", COCO)
    renumbered = {
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [COCO["annotations"][0] | {"category_id": 1}],
    }
    folder.text("annotations/instances_test.json", COCO | renumbered)
    data = load_dataset(folder.root)
    assert folder.names(data.split("test")) == ["test/a.jpg"]
    assert [data.split(name).category_ids["cat"] for name in ("train", "test")] == [3, 1]


def test_an_unlabelled_ignored_box_is_ignored_for_every_class(folder):
    folder.images("a.jpg")
    shapes = [{"label": label, "points": [[10, 20], [50, 60]]} for label in ("cat", "dog", "__ignore__")]
    (sample,) = load_dataset(folder.text("a.json", labelme(*shapes)))
    assert sample.labels[sample.ignore].tolist() == ["cat", "dog"]


def test_cvat_rotation_subsets_and_tracks(folder):
    folder.images("a.jpg", "frame_000003.PNG")
    turned = '<box label="cat" xtl="20" ytl="30" xbr="40" ybr="50" rotation="45"/>'
    data = load_dataset(
        folder.text("x.xml", cvat(turned).replace("<image ", '<image subset="Test" ')), "test"
    )
    assert data[0].boxes[0] == pytest.approx(
        np.array([30, 40, 30, 40]) + np.array([-1, -1, 1, 1]) * math.sqrt(200)
    )
    boxes = (f'<box frame="{3 + n}" outside="{n}" xtl="10" ytl="20" xbr="50" ybr="60"/>' for n in (0, 1))
    data = load_dataset(
        folder.text("x.xml", f'<annotations><track label="cat">{"".join(boxes)}</track></annotations>')
    )
    assert (data[0].path.stem, data[0].boxes.tolist(), data.problems) == ("frame_000003", [BOX], [])


@pytest.mark.parametrize(
    "row", [',cat,10.5,20,"1,100",60', ";cat;10,5;20;1.100;60", ";cat;10,5;20;1\xa0100;60"]
)
def test_csv_thousands(folder, row):
    folder.images("a.jpg", size=(1200, 80))
    header = row[0].join(["file", "label", "x1", "y1", "x2", "y2"])
    assert load_dataset(folder.text("x.csv", f"{header}\na.jpg{row}"))[0].boxes.tolist() == [
        [10.5, 20, 1100, 60]
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file;x1;y1;x2;y2\na.jpg;10;20;1.100;60", "thousands or decimals"),
        ("a.jpg,0,10,20,50,60", "no header row"),
        ("a.jpg,50,20,10,10,cat", "no header row"),
        ("what,p,q,r,s,t\na.jpg,10,20,50,60,cat", "no header row"),
        ("file,width,height,xmin,ymin,ymax\na.jpg,100,80,10,20,60", "no header row"),
        ("file,x1,y1,x2,y2,animal,owner\na.jpg,10,20,50,60,cat,Ann", "'animal' or 'owner'"),
        ("file,x1,y1,x2,y2\n", "no rows"),
        ("file,x1,y1,x2,y2,score\na.jpg,10,20,50,60,0.7", "detections"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(folder, content, cause):
    folder.images("a.jpg")
    folder.text("x.csv", content)
    with pytest.raises(DatasetError, match=rf"x\.csv: .*{cause}"):
        load_dataset(folder.root)


def test_csv_backgrounds_flags_and_split_column(folder):
    folder.images("a.jpg", "b.jpg")
    file = folder.text(
        "x.csv", "file,x1,y1,x2,y2,difficult,split\na.jpg,10,20,50,60,TRUE,Train\nb.jpg,,,,,,test"
    )
    (a,), (b,) = load_dataset(file, "train"), load_dataset(file, "test")
    assert (a.labels.tolist(), a.ignore.tolist(), b.boxes.shape) == (["object"], [True], (0, 4))


@pytest.mark.parametrize(
    "line",
    ["1 0.3 0.5 0.4 0.5", "1.0\t0.3 0.5 0.4 0.5 0.93\r\n\r\n", "1 0,3 0,5 0,4 0,5", "1, 0.3, 0.5, 0.4, 0.5",
     "1 0.1 0.25 0.5 0.3 0.2 0.75"],
)  # fmt: skip
@pytest.mark.parametrize("place", ["pics", "boxes"])
def test_yolo_rows(folder, line, place):
    folder.images("pics/a.b.jpg")
    folder.text(f"{place}/a.b.txt", line)
    folder.text(f"{place}/classes.txt", "dog\nred cat\n")
    (sample,) = load_dataset(folder.root)
    assert sample.labels.tolist() == ["red cat"]
    assert sample.boxes[0] == pytest.approx(BOX)


@pytest.mark.parametrize(
    "config",
    [
        "train: ../one/images\nval: ../two/images\ntest:\nnames: [no, cat]",
        "path: /content/set\ntrain: [one/images]\nval: two.lst\nnames: {0: no, 1: cat}\ndownload: rm -r .",
        "train: C:\\me\\set\\one\\images\nval: /home/me/set/two\nnames:\n- no\n- cat",
    ],
)
def test_yolo_configs(folder, config):
    for split in ("one", "two"):
        folder.images(f"{split}/images/a.jpg")
        folder.text(f"{split}/labels/a.txt", f"{int(split == 'two')} 0.3 0.5 0.4 0.5")
    folder.text("two.lst", "./two/images/a.jpg\n")
    for path in (folder.text("data.yaml", config), folder.root):
        data = load_dataset(path)
        assert (data.for_training().classes, data.for_evaluation().classes, data.problems) == (
            ["no"],
            ["cat"],
            [],
        )
    assert load_dataset(folder.root / "two").classes == ["cat"]


@pytest.mark.parametrize(("labelled", "length", "unannotated"), [(19, 20, 0), (10, 10, 10)])
def test_yolo_takes_missing_labels_for_background_only_when_few(folder, labelled, length, unannotated):
    folder.images(*(f"images/{n}.jpg" for n in range(20)))
    for n in range(labelled):
        folder.text(f"labels/{n}.txt", "0 0.3 0.5 0.4 0.5" if n else "")
    data = load_dataset(folder.root)
    assert (len(data), data.unannotated) == (length, unannotated)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "0 30 40 40 40", "fractions"),
        ("a.txt", "5 .3 .5 .4 .5", "class 5"),
        ("x.yaml", "a: [", "YAML"),
    ],
)
def test_bad_yolo_is_refused_with_the_cause(folder, name, content, cause):
    folder.images("a.jpg")
    folder.text("a.txt", "0 .3 .5 .4 .5")
    folder.text("classes.txt", "cat")
    folder.text(name, content)
    with pytest.raises(DatasetError, match=cause):
        load_dataset(folder.root)


def test_crops_with_backgrounds(folder):
    folder.images("birds/a.jpg", "birds/b.png", size=(30, 40))
    folder.images("sky/c.jpg")
    data = load_dataset(folder.root / "birds", backgrounds=folder.root / "sky").for_training()
    assert [sample.boxes.tolist() for sample in data] == [[[0, 0, 30, 40]]] * 2 + [[]]
    assert data.classes == ["object"]
    assert load_dataset(folder.root, backgrounds=folder.root / "sky").classes == ["birds"]
    with pytest.raises(DatasetError, match=r"no annotations.*--backgrounds"):
        load_dataset(folder.root / "birds")
    with pytest.raises(DatasetError, match="--backgrounds"):
        load_dataset(folder.root).for_training()


def test_crops_by_folder_names(folder):
    folder.images("positives/bus/a.jpg", "positives/train/a.jpg", "negatives/b.jpg")
    data = load_dataset(folder.root).for_training()
    assert (len(data), data.classes) == (3, ["bus", "train"])


def test_photos_with_unknown_labels_are_not_crops(folder):
    folder.images("photos/a.jpg", "sky/b.jpg")
    folder.text("photos/boxes.csv", "a.jpg,cat,10 20 50 60")
    with pytest.raises(DatasetError, match=r"(?s)boxes\.csv: no header.*\n  filename,label,xmin"):
        load_dataset(folder.root / "photos", backgrounds=folder.root / "sky")
