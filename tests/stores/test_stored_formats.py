"""Every later release must open what 0.1 has stored."""

import shutil

import pytest

from a2a_core import SQLiteStore

from ..stored_formats import VERSION_1, check_version_1_is_whole


@pytest.fixture
def version_1(tmp_path):
    return SQLiteStore(shutil.copy(VERSION_1, tmp_path))


def test_a_version_1_database_opens_whole(serve, version_1):
    check_version_1_is_whole(serve, version_1)
