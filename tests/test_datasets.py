import hashlib
import io
import struct
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from catbayes.datasets import devraj, devraj2024, devraj_design
from catbayes.errors import InputError
from catbayes.trials import features
from catbayes.trials.schedules import lags

RESPONSES = [1, 2] * 308
SHOWN = list(range(14)) * 44
FILES = {
    "data/experiment1_data.csv": ",".join(map(str, [102, *RESPONSES])) + "\r\n",
    "stimuli/stim_list_102.csv": "\r\n".join(map(str, SHOWN)),
}


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as content:
        for name, text in files.items():
            content.writestr(f"rational-categorization-{devraj.COMMIT}/{name}", text)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """A loopback stand-in for the authors' repository, so that no test here can reach the real one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.requests += 1
            self.send_response(200 if host.body else 404)
            self.end_headers()
            self.wfile.write(host.body)

        def log_message(self, *args):
            pass

    host = HTTPServer(("127.0.0.1", 0), Handler)
    host.requests, host.body = 0, archive(FILES)
    threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(devraj, "ARCHIVE_URL", f"http://127.0.0.1:{host.server_port}/archive.zip")
    monkeypatch.setattr(devraj, "cache_folder", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(devraj.ENVIRONMENT_VARIABLE, raising=False)
    yield host
    host.shutdown()
    host.server_close()


@pytest.fixture
def published(monkeypatch):
    digest = hashlib.sha256(struct.pack("<1233q", 102, *RESPONSES, *SHOWN)).hexdigest()
    monkeypatch.setitem(devraj.DIGESTS, 1, digest)


def test_a_download_is_cached(server, published):
    table = devraj2024(1)
    assert table["response"].tolist() == ["A", "B"] * 308
    assert table["category"].tolist() == (["A"] * 7 + ["B"] * 7) * 44
    pd.testing.assert_frame_equal(devraj2024(1), table)
    assert server.requests == 1


@pytest.mark.parametrize(
    "body",
    [
        archive({name: text.replace("2,1,2", "2,2,2", 1) for name, text in FILES.items()}),
        archive({}),
        b"<html>",
    ],
    ids=["altered", "empty", "no archive"],
)
def test_a_wrong_download_is_refused_and_not_kept(server, published, body):
    server.body = body
    with pytest.raises(InputError, match=r"not the published data.*--source"):
        devraj2024(1)
    server.body = archive(FILES)
    assert len(devraj2024(1)) == 616


def test_without_data_the_message_says_how_to_get_them(server, tmp_path):
    server.body = b""
    for source in (None, tmp_path):
        with pytest.raises(InputError, match="CATBAYES_DEVRAJ2024"):
            devraj2024(1, source)


def test_the_environment_names_a_local_copy(server, tmp_path, monkeypatch):
    zipfile.ZipFile(io.BytesIO(archive(FILES))).extractall(tmp_path)
    monkeypatch.setenv("CATBAYES_DEVRAJ2024", str(tmp_path / f"rational-categorization-{devraj.COMMIT}"))
    assert set(devraj2024(1)["participant"]) == {"102"}
    assert server.requests == 0


def test_the_real_files_pass_as_a_download(server, shared):
    root = shared / "data" / "devraj2024"
    server.body = archive({path.relative_to(root).as_posix(): path.read_bytes() for path in root.glob("*/*.csv")})
    assert len(devraj2024(1)) == 120 * 616
    table = devraj2024(2)
    people = table.drop_duplicates("participant")
    assert people["condition"].value_counts().to_dict() == {
        f"{schedule}_{exceptions}": 60 for schedule in ("control", "power_law") for exceptions in (0, 2, 4)
    }
    condition = people.set_index("participant")["condition"]
    assert condition[["460", "460b", "478b"]].tolist() == ["control_4"] * 3
    assert not {"163", "196", "448", "534"} & set(condition.index)
    # Under a wrong category structure, exceptions would not be the hardest items.
    accuracy = (table["response"] == table["category"]).groupby([table["condition"], table["item_type"]]).mean()
    by_type = accuracy.unstack().dropna()
    assert len(by_type) == 4
    assert (by_type["exception"] < by_type["typical"]).all()


def test_experiment_1_has_the_published_lags(shared):
    table = devraj2024(1, shared / "data" / "devraj2024")
    assert table.groupby("condition")["participant"].nunique().to_dict() == {"control": 60, "power_law": 60}
    mean = lags(table).groupby([table["condition"], table["segment"]]).mean()
    np.testing.assert_allclose(mean["control"], 14, atol=0.05)
    np.testing.assert_allclose(mean["power_law"], [2, 2, 2, 2.4, 3.2, 4.3, 5.3, 6.7, 8.3, 10.8, 18.2], atol=0.06)


@pytest.mark.parametrize(
    ("exceptions", "expected"),
    [(0, set()), (2, {"A111101", "B000100"}), (4, {"A111101", "A101111", "B000100", "B001000"})],
)
def test_design(exceptions, expected):
    table = devraj_design(4, exceptions, n_trials=154, seed=1)
    assert table.groupby("condition").size().to_dict() == {"control": 308, "power_law": 308}
    assert table["response"].isna().all()
    assert set(table["segment"]) == set(range(1, 12))
    words = table["category"].astype("str") + table[features(table)].astype(int).astype("str").agg("".join, axis=1)
    assert set(words.groupby(table["participant"]).nunique()) == {14}
    assert set(words[table["item_type"] == "exception"]) == expected
    assert set(words[table["item_type"] == "prototype"]) == {"A000000", "B111111"}
    pd.testing.assert_frame_equal(devraj_design(4, exceptions, n_trials=154, seed=1), table)
