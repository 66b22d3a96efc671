"""A kit carries the dictionary, and `deploy check` holds the site's file to it."""

import polars as pl

from tests.deploy.harness import edit
from tests.deploy.test_kits import provisioning
from tests.support import cli, people, refusal

FEDERATION = """\
label = "y"
sensitive = ["sex"]

[dictionary.income]
range = [0, 200]

[dictionary.skill]

[dictionary.weight]

[sites.east]
recode = { y = { Y = 1, N = 0 } }

[sites.west]
"""


def test_a_site_is_ready_only_once_its_file_meets_the_dictionary(tmp_path):
    assert cli(*provisioning(tmp_path, FEDERATION)).returncode == 0
    kit = tmp_path / "kits" / "site-east"
    table = people().with_columns(
        pl.col("income") * 100, pl.col("y").replace_strict([1, 0], [*"YN"])
    )
    table.rename({"skill": "skills"}).write_csv(kit / "data.csv")

    def add(key):
        edit(kit / "federation.toml", "[sites.east]", f"[sites.east]\n{key}")

    assert "site 'east': the dictionary's column 'skill'" in refusal("deploy", "check", kit)
    add('rename = { skills = "skill" }')
    assert "site 'east': 'income' holds values from" in refusal("deploy", "check", kit)
    add("scale = { incme = 0.01 }")
    assert "Did you mean 'income'" in refusal("deploy", "check", kit)
    edit(kit / "federation.toml", "incme", "income")
    checked = cli("deploy", "check", kit)
    assert "east is ready" in checked.stdout and "lacks 'weight'" in checked.stderr
