"""The part of MuJoCo that both robots use."""

from xml.etree import ElementTree

from mbolab.bench import Array


class Unstable(ArithmeticError):
    """The simulation broke down. MuJoCo would restart it and carry on, which must not become a score."""


class Simulation:
    def __init__(self, root: ElementTree.Element, assets: dict[str, bytes], substeps: int) -> None:
        import mujoco

        self._mujoco, self.substeps = mujoco, substeps
        self.model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"), assets)
        # MuJoCo 2.0 gave a contact the larger of its two geoms' margins, and current versions add them up.
        self.model.geom_margin[:] = self.model.geom_margin.max() / 2
        self.data = mujoco.MjData(self.model)
        self.step_seconds = self.model.opt.timestep * substeps
        mujoco.mj_forward(self.model, self.data)

    def step(self, controls: Array) -> None:
        self.data.ctrl[:] = controls
        warnings: list[str] = []
        handler = self._mujoco.get_mju_user_warning()
        self._mujoco.set_mju_user_warning(warnings.append)  # the default handler writes a file in the working folder
        try:
            self._mujoco.mj_step(self.model, self.data, self.substeps)
        finally:
            self._mujoco.set_mju_user_warning(handler)
        if warnings:
            raise Unstable(warnings[0])
