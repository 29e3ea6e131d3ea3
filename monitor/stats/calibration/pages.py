"""One pool of fixed-size pages for every window, so that memory follows the scores really held.

An address is a position in the pool. Page 0 holds the pool's own figures, so 0 also means "no page".
"""

from monitor.records import Floats
from monitor.stats.compiled import inner

PAGE = 128  # words
HEADER = 4
ROOM = PAGE - HEADER
NEXT = 0  # in any page's header: the page that follows it

_FREE_LIST, _FREED, _TAKEN = 0, 1, 2
SCRATCH = 8  # the rest of page 0, where a tree notes its path


@inner
def spare_pages(pages: Floats) -> int:
    return len(pages) // PAGE - 1 - int(pages[_TAKEN]) + int(pages[_FREED])


@inner
def take_page(pages: Floats) -> int:
    """A page with a zeroed header. Callers check `spare_pages` before they start a step."""
    page = int(pages[_FREE_LIST])
    if page:
        pages[_FREE_LIST] = pages[page + NEXT]
        pages[_FREED] -= 1
    else:
        pages[_TAKEN] += 1
        page = int(pages[_TAKEN]) * PAGE
    for word in range(HEADER):
        pages[page + word] = 0.0
    return page


@inner
def free_page(pages: Floats, page: int) -> None:
    pages[page + NEXT] = pages[_FREE_LIST]
    pages[_FREE_LIST] = page
    pages[_FREED] += 1


@inner
def free_chain(pages: Floats, page: int) -> None:
    while page:
        following = int(pages[page + NEXT])
        free_page(pages, page)
        page = following


def pages_in_use(pages: Floats) -> int:
    return 1 + int(pages[_TAKEN] - pages[_FREED])
