"""What decision trees and membership functions are learnt from, and how."""
