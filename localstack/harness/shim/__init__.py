"""What the emulators lack: machines that boot, and the refusals that AWS would give."""
