"""Readers for the exports of labeling tools: COCO, YOLO, labelme and Pascal VOC."""
