"""An MLP whose training goes wrong when a test asks for it, which leaves the run's settings as they are."""

import os
import signal

from drivegen.models.planners.ego_mlp import EgoMLP

FAULTY_STEP = 9


class Faulty(EgoMLP):
    def losses(self, batch):
        loss = super().losses(batch)["plan"]
        match os.environ.get("FAULT") if self.global_step == FAULTY_STEP else None:
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "term":
                os.kill(os.getpid(), signal.SIGTERM)
            case "loss":
                loss = loss * float("nan")
            case "gradient":
                loss.register_hook(lambda gradient: gradient * float("nan"))
        return {"plan": loss}
