"""The manual's examples that need PyTorch, JAX or pyarrow."""

import manual
import pytest

PAGES = sorted({block.page for block in manual.BLOCKS if block.needs})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_sessions_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_sessions(page, with_peers=True)
