"""What runs inside the emulators' own processes, to mend what they get wrong."""
