import asyncio

from tray.app.store_thread import CachedNotes, StoreThread
from tray.store.database import Store
from tray.store.table import Notes


def test_a_reload_brings_in_other_changes_and_keeps_one_that_is_made_meanwhile(tmp_path):
    path, store_thread = tmp_path / "store.sqlite", StoreThread()
    cached = CachedNotes(Notes(Store(path)), ["muted"], store_thread)
    other_process = Notes(Store(path))
    other_process.add("muted", ["theirs"])

    async def mute_during_a_reload():
        reload = asyncio.create_task(cached.reload())
        asyncio.get_running_loop().call_soon(cached.add, "muted", ["mine"])
        await reload
        await store_thread.finish()

    asyncio.run(mute_during_a_reload())

    assert cached.members("muted") == other_process.members("muted") == {"theirs", "mine"}
