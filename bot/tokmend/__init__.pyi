from .api.checking import check as check
from .api.comparing import diff as diff
from .api.encoding import encode as encode
from .api.fixing import FixResult as FixResult
from .api.fixing import fix as fix
from .api.guarding import CheckFailedError as CheckFailedError
from .api.guarding import guard as guard
from .api.renaming import rename as rename
from .api.rules import RuleInfo as RuleInfo
from .api.rules import list_rules as list_rules
from .api.scanning import scan as scan
from .core.errors import RefusedError as RefusedError
from .core.errors import TokmendError as TokmendError
from .core.findings import Evidence as Evidence
from .core.findings import Finding as Finding
from .core.findings import Safety as Safety
from .core.findings import Severity as Severity
from .core.findings import Skipped as Skipped
from .core.findings import Status as Status
from .core.findings import TargetResult as TargetResult
from .core.snapshots import NotCheckedError as NotCheckedError
from .crawl.summary import ScanResult as ScanResult

__version__: str
