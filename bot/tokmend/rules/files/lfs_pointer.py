from collections.abc import Iterator

from tokmend.rules import ANY_FORMAT, Bundle, Problem, Severity, rule
from tokmend.rules.files._symptoms import broken_by, symptoms_of
from tokmend.tokenizer.formats.wrong_formats import LFS_POINTER, wrong_format


@rule(Severity.ERROR, formats=ANY_FORMAT)
def lfs_pointer(bundle: Bundle) -> Iterator[Problem]:
    """A file is a Git LFS pointer, a web page or an archive instead of its content.

    ## What it finds
    A tokenizer file whose first bytes are those of another format. A tiktoken table named
    tokenizer.model is legitimate.

    ## Who is hurt
    Every loader that opens the file, usually with a parse error at line 1.

    ## Example
    ```text
    version https://git-lfs.github.com/spec/v1
    oid sha256:9e556afd44213b6bd1be2b850ebbbd98f5481437a8021afaf58ee7fb1818d347
    size 499723
    ```

    ## Fix
    None: the content is elsewhere. In a checkout, run `git lfs pull`. On the Hub, the pointer
    itself was uploaded, so upload the real file.
    """
    for name in bundle.names():
        if name.endswith(".json") and bundle.json(name).flawless:
            continue
        if found := wrong_format(bundle, name):
            yield Problem(
                name,
                (),
                f"the file is {found}, not the content that its name promises",
                advice="In a checkout, run `git lfs pull`; on the Hub, upload the real file."
                if found == LFS_POINTER
                else "Download or unpack the real file.",
                explains=symptoms_of(name),
                breaks=broken_by(name),
                line=1,
            )
