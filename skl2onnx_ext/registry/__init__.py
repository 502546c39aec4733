"""What the toolkits have said about their classes, and the questions about a model that this answers."""
