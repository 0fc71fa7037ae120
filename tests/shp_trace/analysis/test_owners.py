from shp_trace.analysis.owners import Owners


def test_text_that_looks_the_same_is_the_same(tmp_path):
    sheet = "folder,owner\n/srv/caf\u00e9,Team A\n/srv/shop,Team\u00a0A\n"
    (tmp_path / "owners.csv").write_text(sheet, encoding="utf-8")
    owners = Owners(tmp_path / "owners.csv")
    found = [owners.of(folder, {}, "log.jsonl") for folder in ("/srv/cafe\u0301/app", "/srv/shop")]
    assert found == ["Team A", "Team A"]
