from desed_plugins.plugins.self_consistency import SelfConsistency


class TeacherConsistency(SelfConsistency):
    """A loss between the student's predictions for each view and the teacher's mapped ones for originals."""

    needs_teacher = True
