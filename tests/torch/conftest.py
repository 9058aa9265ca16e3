import os

from tests.recipes import ROOT

# Before any JVM starts, so that the training processes inherit them.
os.environ.update(
    GLOO_SOCKET_IFNAME="lo", PET_LOCAL_ADDR="127.0.0.1", OMP_NUM_THREADS="1", PYTHONPATH=str(ROOT)
)
