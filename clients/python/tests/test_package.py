"""The package as a user gets it."""

import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def python(*args, cwd):
    return subprocess.run([sys.executable, *args], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_wheel_from_the_sdist_installs_elsewhere(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, PACKAGE, cwd=tmp_path)
    (sdist,) = tmp_path.glob("*.tar.gz")
    (wheel,) = tmp_path.glob("*.whl")
    with tarfile.open(sdist) as source, zipfile.ZipFile(wheel) as built:
        assert {"README.md", "LICENSE", "py.typed"} <= {Path(name).name for name in source.getnames()}
        assert {"LICENSE", "py.typed"} <= {Path(name).name for name in built.namelist()}

    site = tmp_path / "site"
    python("-m", "pip", "--isolated", "install", "-q", "--no-index", "--no-deps", "--target", site, wheel, cwd=tmp_path)
    found = python("-c", "import sys, weir_limit; print(weir_limit.__file__, 'fastapi' in sys.modules)", cwd=site)
    assert found.strip() == f"{site / 'weir_limit' / '__init__.py'} False"


def test_licence_is_the_repositorys():
    assert (PACKAGE / "LICENSE").read_text() == (PACKAGE.parents[1] / "LICENSE").read_text()
