"""Send what a stage's tasks need to each worker once, and leave nothing on a scheduler that outlives the run."""

import asyncio
import hashlib
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from distributed import Client, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker
from distributed.protocol.pickle import dumps

from scb_dask import files
from scb_dask.errors import ScbError
from scb_dask.provenance import versions

# Another version of one of these would give other features or other models.
MUST_MATCH = ("scb-dask", "opensmile", "scikit-learn")
REMOVAL_SECONDS = 3.0
# In bytes of a context. Adding and removing a plugin calls every worker, which takes a large cluster seconds.
LARGEST_WITH_A_TASK, LARGEST_SENT = 2000, 2**20


class Parked(NamedTuple):
    """A context in a file. A scheduler that sent a model to each of a thousand workers would do nothing else."""

    location: str
    checksum: str

    def load(self) -> object:
        with _loading:
            if (context := _loaded.get(self.checksum)) is None:
                content = files.read_bytes(self.location)
                # Unpickling runs code, so the file must be the very one that the client wrote.
                if hashlib.sha256(content).hexdigest() != self.checksum:
                    raise ScbError(f"{self.location} changed during the run. Run the same command again.")
                context = _loaded[self.checksum] = pickle.loads(content)
        return context


# A process holds one copy, however many threads ask for it.
_loading, _loaded = threading.Lock(), WeakValueDictionary[str, object]()


class Shared(WorkerPlugin):
    """What all tasks of a stage need. It reaches each worker once, also a worker that joins later."""

    def __init__(self, context: object, needed: Sequence[str]) -> None:
        self._context = context
        self._needed = list(needed)
        self._versions = versions()

    def context(self, worker: str) -> object:
        for package in MUST_MATCH:
            check_version(worker, package, versions()[package], self._versions[package])
        for location in self._needed:
            if not files.exists(location):
                raise ScbError(
                    f"The worker {worker} cannot see {location}. Put it on a disk that all workers share under "
                    "that path, or on an object store whose credentials the workers have."
                )
        self._needed = []
        if isinstance(parked := self._context, Parked):
            self._context = parked.load()
        return self._context


def check_version(worker: str, package: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = f"{package} {found}" if isinstance(found, str) else f"no {package}"
        raise ScbError(f"The worker {worker} has {has}, and this machine has {wanted}. Install the same on both.")


# A plugin's name or, where the context is small, the plugin itself, which then goes with every task.
type Handle = str | Shared


def shared_context(handle: Handle) -> Any:
    """On a worker: what was shared."""
    worker = get_worker()
    plugin: Any = worker.plugins[handle] if isinstance(handle, str) else handle
    return plugin.context(worker.address)


class Janitor(SchedulerPlugin):
    """Removes a run's plugins, and itself, if the run's client is killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name = name
        self._client = client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client != self._client:
            return
        scheduler.remove_plugin(self.name)
        for plugin in scheduler.worker_plugins:
            if plugin.startswith(self.name):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, plugin)


class Plugins:
    """One run's plugins. Their names all start with its janitor's."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._prefix = f"scb-{uuid.uuid4().hex}"
        self._has_janitor = False
        self._shared: set[str] = set()

    @contextmanager
    def sharing(self, context: object, needed: Sequence[str], folder: str | None) -> Iterator[Handle]:
        content = dumps(context)
        if len(content) <= LARGEST_WITH_A_TASK:
            yield Shared(context, needed)
            return
        name = f"{self._prefix}-{uuid.uuid4().hex[:8]}"
        if folder and len(content) > LARGEST_SENT:
            context = Parked(f"{folder}/{name}", hashlib.sha256(content).hexdigest())
            files.write_bytes(context.location, content)
            needed = [*needed, context.location]
        del content
        self._shared.add(name)
        try:
            # A worker that dies just now fails the call. Its replacement gets the plugin from the scheduler.
            with suppress(OSError):
                if not self._has_janitor:
                    self._has_janitor = True
                    self._client.register_plugin(Janitor(self._prefix, self._client.id))
                self._client.register_plugin(Shared(context, needed), name=name)
            yield name
        finally:
            self._unshare(name)

    def close(self) -> None:
        """An error can leave a stage's generator suspended, and so still sharing."""
        for name in list(self._shared):
            self._unshare(name)
        if self._has_janitor:
            self._remove(self._client.unregister_scheduler_plugin, self._prefix)

    def _unshare(self, name: str) -> None:
        if name in self._shared:
            self._shared.remove(name)
            self._remove(self._client.unregister_worker_plugin, name)

    def _remove(self, unregister: Callable[[str], object], name: str) -> None:
        if self._client.status != "running":
            return

        def request() -> None:
            # The scheduler may be gone, or a worker may never have had the plugin.
            with suppress(Exception, asyncio.CancelledError):
                unregister(name)

        # The scheduler forgets a plugin at once, but answers only after every worker has, and one may hang.
        thread = threading.Thread(target=request, daemon=True)
        thread.start()
        thread.join(REMOVAL_SECONDS)
