from tests.crawl.support import module_workers, shared_workers  # noqa: F401
from tests.schedule.conftest import no_webhook, token, webhook  # noqa: F401
