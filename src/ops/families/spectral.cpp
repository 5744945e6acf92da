// QR, eigenvalues and singular values, and what follows from them. As in PyTorch, a vector's sign is
// arbitrary.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_qr(Table& table) {
  table.composite("relight::q_columns(Tensor A, Tensor tau, int count) -> Tensor", R"(
      identity = torch.eye(A.size(-2), count, dtype=A.dtype)
      return ops.relight.reflect(A, tau, ops.relight.with_batch_of(identity, A), False))");
  table.composite("aten::linalg_householder_product(Tensor input, Tensor tau) -> Tensor", R"(
      if input.size(-2) < input.size(-1):
          raise RuntimeError("expected no more columns than rows, found shape {}".format(input.size()))
      return ops.relight.q_columns(input, tau, input.size(-1)))");
  table.composite("aten::orgqr(Tensor self, Tensor input2) -> Tensor",
                  "return torch.linalg_householder_product(self, input2)");
  table.composite(
      "aten::ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor",
      R"(
      if left:
          return ops.relight.reflect(self, input2, input3, transpose)
      return ops.relight.reflect(self, input2, input3.mH, not transpose).mH)");
  table.composite(R"(aten::linalg_qr(Tensor A, str mode="reduced") -> (Tensor Q, Tensor R))", R"(
      if mode not in ["reduced", "complete", "r"]:
          raise RuntimeError("mode must be reduced, complete or r, found {}".format(mode))
      packed, tau = torch.geqrf(A)
      count = A.size(-2) if mode == "complete" else tau.size(-1)
      Q = A.new_empty([0]) if mode == "r" else ops.relight.q_columns(packed, tau, count)
      return Q, packed.narrow(-2, 0, count).triu())");
  table.composite("aten::qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)",
                  R"(return torch.linalg_qr(self, "reduced" if some else "complete"))");
}

void declare_eigenvalues(Table& table) {
  table.composite(
      R"(aten::_linalg_eigh(Tensor A, str UPLO="L", bool compute_v=True) -> (Tensor eigenvalues, Tensor eigenvectors))",
      R"(
      if UPLO not in ["L", "l", "U", "u"]:
          raise RuntimeError("UPLO must be L or U, found {}".format(UPLO))
      values, rows = ops.relight.eigh(A if UPLO in ["L", "l"] else A.mH, compute_v)
      return values, rows.mH if compute_v else A.new_empty([0]))");
  table.composite(
      R"(aten::linalg_eigh(Tensor self, str UPLO="L") -> (Tensor eigenvalues, Tensor eigenvectors))",
      "return torch._linalg_eigh(self, UPLO)");
  table.composite(R"(aten::linalg_eigvalsh(Tensor self, str UPLO="L") -> Tensor)",
                  "return torch._linalg_eigh(self, UPLO, False)[0]");
  table.composite(
      "aten::symeig(Tensor self, bool eigenvectors=False, bool upper=True) -> (Tensor eigenvalues, Tensor eigenvectors)",
      R"(return torch._linalg_eigh(self, "U" if upper else "L", eigenvectors))");
}

void declare_singular_values(Table& table) {
  table.composite(
      "aten::_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
      R"(
      ops.relight.check_matrices(A, False)
      is_tall = A.size(-2) >= A.size(-1)
      S, longer, shorter = ops.relight.tall_svd(A if is_tall else A.mH, compute_uv, full_matrices)
      if not compute_uv:
          return A.new_empty([0]), S, A.new_empty([0])
      return (longer.mH, S, shorter) if is_tall else (shorter.mH, S, longer))");
  table.composite(
      "aten::linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
      "return torch._linalg_svd(A, full_matrices)");
  table.composite("aten::linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor",
                  "return torch._linalg_svd(A, False, False)[1]");
  table.composite(
      "aten::svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)", R"(
      U, S, Vh = torch._linalg_svd(self, not some, compute_uv)
      if compute_uv:
          return U, S, Vh.mH
      batch, rows, columns = self.size()[:-2], self.size(-2), self.size(-1)
      return self.new_zeros(batch + [rows, rows]), S, self.new_zeros(batch + [columns, columns]))");
}

// Which of a matrix's singular values count as more than zero.
void declare_significance(Table& table) {
  table.composite("relight::significant(Tensor values, Tensor A, Tensor? atol, Tensor? rtol) -> Tensor", R"(
      if values.size(-1) == 0:
          return values > 0
      epsilon = 2.0 ** (-52 if values.dtype == torch.float64 else -23)
      absolute = values.new_zeros([]) if atol is None else atol
      usual = (absolute <= 0).to(torch.float64) * (epsilon * max(A.size(-2), A.size(-1)))
      relative = (usual if rtol is None else rtol).unsqueeze(-1) * values.amax([-1], True)
      return values > torch.maximum(absolute.unsqueeze(-1), relative))");
  table.composite("relight::tolerance(float? value) -> Tensor?",
                  "return None if value is None else torch.full([], value, dtype=torch.float64)");
  for (const auto& [name, first] : {std::pair{"pinv", "self"}, {"matrix_rank", "input"}}) {
    const std::string_view body =
        std::string_view(name) == "pinv" ? "ops.relight.pseudo_inverse" : "ops.relight.matrix_rank";
    table.composite(
        text(
            "aten::linalg_{}.atol_rtol_tensor(Tensor {}, *, Tensor? atol=None, Tensor? rtol=None, bool hermitian=False) -> Tensor",
            name, first),
        text("return {}({}, atol, rtol, hermitian)", body, first));
    table.composite(
        text(
            "aten::linalg_{}.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool hermitian=False) -> Tensor",
            name),
        text("return {}(self, ops.relight.tolerance(atol), ops.relight.tolerance(rtol), hermitian)", body));
  }
}

void declare_rank_and_pseudo_inverse(Table& table) {
  table.composite("relight::matrix_rank(Tensor A, Tensor? atol, Tensor? rtol, bool hermitian) -> Tensor", R"(
      values = torch.linalg_eigvalsh(A).abs() if hermitian else torch.linalg_svdvals(A)
      return ops.relight.significant(values, A, atol, rtol).sum([-1]))");
  table.composite("aten::linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
                  "return torch.linalg_matrix_rank(self, atol=tol, rtol=0.0, hermitian=hermitian)");
  table.composite(
      "aten::linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor",
      "return ops.relight.matrix_rank(input, tol, torch.zeros([]), hermitian)");
  table.composite("relight::pseudo_inverse(Tensor A, Tensor? atol, Tensor? rtol, bool hermitian) -> Tensor",
                  R"(
      if hermitian:
          S, U = torch.linalg_eigh(A)
          Vh = U.mH
      else:
          U, S, Vh = torch.linalg_svd(A, False)
      inverted = S.reciprocal().masked_fill(~ops.relight.significant(S.abs(), A, atol, rtol), 0)
      return ops.relight.as_pseudo_inverse(torch.matmul(Vh.mH * inverted.unsqueeze(-2), U.mH).detach(), A))");
  table.composite("aten::linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
                  "return torch.linalg_pinv(self, rtol=rcond, hermitian=hermitian)");
  table.composite("aten::linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor",
                  "return ops.relight.pseudo_inverse(self, None, rcond, hermitian)");
  table.composite("aten::pinverse(Tensor self, float rcond=1.0000000000000001e-15) -> Tensor",
                  "return torch.linalg_pinv(self, rcond)");
}

// Every driver goes through the singular values, and differs only in which results it fills.
void declare_least_squares(Table& table) {
  table.composite(
      "aten::linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
      R"(
      method = "gelsy" if driver is None else driver.lower()
      if method not in ["gels", "gelsy", "gelsd", "gelss"]:
          raise RuntimeError("driver must be gels, gelsy, gelsd or gelss, found {}".format(method))
      is_vector = ops.relight.holds_vectors(b, self)
      targets = b.unsqueeze(-1) if is_vector else b
      a = ops.relight.with_batch_of(self, targets)
      U, S, Vh = torch.linalg_svd(a, False)
      cutoff = ops.relight.tolerance(rcond)
      if rcond is not None:
          cutoff = None if rcond < 0 else cutoff
      kept = S > 0 if method == "gels" else ops.relight.significant(S, a, None, cutoff)
      inverse = torch.matmul(Vh.mH * S.reciprocal().masked_fill(~kept, 0).unsqueeze(-2), U.mH)
      solution = torch.matmul(ops.relight.as_pseudo_inverse(inverse.detach(), a), targets)
      residuals = S.new_empty([0])
      if method != "gelsy" and a.size(-2) > a.size(-1) and (method == "gels" or bool(kept.all())):
          residuals = (torch.matmul(a, solution) - targets).abs().square().sum([-2])
      rank = torch.empty([0], dtype=torch.int64) if method == "gels" else kept.sum([-1])
      values = S if method in ["gelsd", "gelss"] else S.new_empty([0])
      return solution.squeeze(-1) if is_vector else solution, residuals, rank, values)");
}

}  // namespace

void declare_spectral(Table& table) {
  declare_qr(table);
  declare_eigenvalues(table);
  declare_singular_values(table);
  declare_significance(table);
  declare_rank_and_pseudo_inverse(table);
  declare_least_squares(table);
}

}  // namespace rl::ops
