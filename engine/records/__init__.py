"""What is held about students, and what its courses, terms and grades mean."""
