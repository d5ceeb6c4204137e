"""What goes into a scheduler job: one attempt, an array, a pack, an allocation, or a part of this machine."""
