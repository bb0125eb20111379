import pkgutil
import re
from importlib import import_module
from pathlib import Path

from voirdire.llm import protocols
from voirdire.llm.protocols import PROTOCOLS, protocol_of
from voirdire.llm.protocols.base import WireProtocol
from voirdire.llm.providers import PROVIDERS


def test_every_protocols_file_is_in_the_list():
    files = {module.name for module in pkgutil.iter_modules(protocols.__path__)} - {"base"}
    modules = {import_module(f"{protocols.__name__}.{name}").__name__ for name in files}
    assert {type(protocol).__module__ for protocol in PROTOCOLS} == modules
    assert {type(protocol) for protocol in PROTOCOLS} >= set(WireProtocol.__subclasses__())


def test_a_listed_protocol_can_be_named_in_a_model_string():
    assert [protocol_of(PROVIDERS[protocol.name]) for protocol in PROTOCOLS] == PROTOCOLS


def test_no_code_branches_on_a_protocols_name():
    sources = list(Path(protocols.__file__).parents[2].rglob("*.py"))
    branch = re.compile(r'protocol(?:\.name)? (?:==|!=|in) \(?"')
    assert sources and not [path for path in sources if branch.search(path.read_text(encoding="utf-8"))]
