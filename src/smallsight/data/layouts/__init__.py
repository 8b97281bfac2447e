"""Labelled images as users keep them: in class folders, in tables, or as YOLO or COCO sets."""

from smallsight.data.layouts.sources import read_test_data, read_training_data

__all__ = ["read_test_data", "read_training_data"]
