"""Side analyses, which start from the records each time: sequences, decision trees and fuzzy tuning."""
