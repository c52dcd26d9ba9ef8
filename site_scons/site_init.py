"""SCons reads this before SConstruct, in time to keep it from announcing that."""

from SCons.Script import Main

Main.progress_display.set_mode(0)
