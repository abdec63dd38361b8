"""What kind of claim a sentence makes. A model decides that, and the rules decide what follows."""
