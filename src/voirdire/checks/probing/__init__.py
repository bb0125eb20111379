"""What the probes share. A probe alters a case in a way whose effect on a sound judge is known."""
