"""What people ask of a state: what needs attention, a course, the network and a report."""
