"""Reads the labels of object detection: COCO JSON, YOLO, Pascal VOC, and a table's column of objects."""
